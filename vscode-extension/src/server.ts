/** The connection to tile-lsp, and what it has told us about each file. */

import * as os from "node:os";
import * as vscode from "vscode";
import {
  DidChangeConfigurationNotification,
  LanguageClient,
  type Middleware,
  State,
} from "vscode-languageclient/node";
import { explainMissingServer, findServer, selectedPython } from "./locate";
import {
  type Engine,
  type FileStatus,
  type GeneratedCode,
  generatedRequest,
  type KernelStatus,
  type Place,
  statusNotification,
} from "./protocol";

export class Server {
  private client: LanguageClient | undefined;
  private starting: Promise<void> = Promise.resolve();
  private readonly output = vscode.window.createOutputChannel("tile-lint", { log: true });
  private readonly files = new Map<string, FileStatus>();
  private readonly changed = new vscode.EventEmitter<string | undefined>();
  /** Fires with a file's URI when it has been checked, and with none when the server starts or stops. */
  readonly onDidChange = this.changed.event;

  constructor(private readonly middleware: Middleware) {}

  get running(): boolean {
    return this.client?.state === State.Running;
  }

  /** Restarts wait for each other, so that two servers never register the same commands. */
  restart(): Promise<void> {
    this.starting = this.starting
      .then(() => this.start())
      .catch((error: unknown) => this.output.error(`tile-lsp did not start: ${String(error)}`));
    return this.starting;
  }

  async stop(): Promise<void> {
    const client = this.client;
    this.client = undefined;
    this.files.clear();
    this.changed.fire(undefined);
    if (client?.needsStop()) {
      await client.dispose();
    }
  }

  private async start(): Promise<void> {
    await this.stop();
    const configured = vscode.workspace.getConfiguration("tileLint").get("serverPath", "");
    const python = await selectedPython();
    const command = findServer(configured, python);
    if (!command) {
      void explainMissingServer(configured, python);
      return;
    }
    const client = new LanguageClient(
      "tileLint",
      "tile-lint",
      // Not started in the workspace, where an empty entry of PYTHONPATH would find its modules.
      { command, args: ["--stdio"], options: { cwd: os.homedir() } },
      {
        documentSelector: ["file", "untitled"].map((scheme) => ({ scheme, language: "python" })),
        initializationOptions: await settings(),
        outputChannel: this.output,
        middleware: this.middleware,
      },
    );
    client.onNotification(statusNotification, (status) => {
      this.files.set(status.uri, status);
      this.changed.fire(status.uri);
    });
    client.onDidChangeState(() => this.changed.fire(undefined));
    this.client = client;
    await client.start();
  }

  async sendSettings(): Promise<void> {
    await this.client?.sendNotification(DidChangeConfigurationNotification.type, {
      settings: { tileLint: await settings() },
    });
  }

  showLog(): void {
    this.output.show();
  }

  forget(uri: string): void {
    this.files.delete(uri);
  }

  status(uri: string): FileStatus | undefined {
    return this.files.get(uri);
  }

  /** The kernel that holds the line, else the last one above it, else the first. */
  kernelAt({ uri, line }: Place): KernelStatus | undefined {
    const kernels = this.status(uri)?.kernels ?? [];
    return kernels.filter((kernel) => kernel.firstLine <= line).at(-1) ?? kernels[0];
  }

  async generated(place: Place, engine: Engine, token: vscode.CancellationToken): Promise<GeneratedCode | null> {
    return (await this.client?.sendRequest(generatedRequest, { ...place, engine }, token)) ?? null;
  }
}

async function settings(): Promise<object> {
  const configuration = vscode.workspace.getConfiguration("tileLint");
  const launcher = configuration.get("launcher", "");
  return {
    views: true,
    trusted: vscode.workspace.isTrusted,
    engine: configuration.get("engine"),
    device: configuration.get("device"),
    launcher,
    // Behind a launcher the interpreter is the far machine's, which the local selection says nothing about.
    python: configuration.get("python") || (!launcher && (await selectedPython())) || "",
  };
}

export function placeOf(editor: vscode.TextEditor): Place {
  return { uri: editor.document.uri.toString(), line: editor.selection.active.line };
}
