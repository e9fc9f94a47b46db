/** Wires the server, the side pane, the run view and the status bar to VS Code. */

import * as vscode from "vscode";
import { GeneratedPane } from "./generatedPane";
import { pythonEnvironments } from "./locate";
import { type Place, RUN, RUN_WITH_TILELANG, type RunResult, SHOW_GENERATED } from "./protocol";
import { RunView } from "./runView";
import { placeOf, Server } from "./server";
import { pickTarget, registerStatusBar, showMenu } from "./statusBar";

let activeServer: Server | undefined;

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  const runs = new RunView(vscode.Uri.joinPath(context.extensionUri, "media"));
  // Lenses and code actions carry the server's commands. Those with a view of their own here are caught on the way.
  const server: Server = new Server({
    async executeCommand(command, args, next) {
      const place: Place = args[0];
      if (command === SHOW_GENERATED) {
        return pane.show(place, "tile-lint");
      }
      const result = await next(command, args);
      if (result && (command === RUN || command === RUN_WITH_TILELANG)) {
        runs.show(place.uri, result as RunResult);
      }
      return result;
    },
  });
  const pane = new GeneratedPane(server);
  activeServer = server;

  function currentPlace(): Place | undefined {
    const editor = vscode.window.activeTextEditor;
    return editor?.document.languageId === "python" ? placeOf(editor) : pane.place;
  }

  function kernelCommand(id: string, action: (place: Place) => Thenable<unknown>): vscode.Disposable {
    return vscode.commands.registerCommand(id, () => {
      const place = currentPlace();
      return place && server.kernelAt(place)
        ? action(place)
        : void vscode.window.showInformationMessage("Open a Python file that has a TileLang kernel first.");
    });
  }

  async function followPython(): Promise<void> {
    (await pythonEnvironments())?.onDidChangeActiveEnvironmentPath(() => server.restart(), null, context.subscriptions);
    await server.restart();
  }

  context.subscriptions.push(
    ...pane.register(),
    ...registerStatusBar(server),
    kernelCommand("tileLint.showGenerated", (place) => pane.show(place, "tile-lint")),
    kernelCommand("tileLint.showLiveOutput", (place) => pane.show(place, "tile-lint")),
    kernelCommand("tileLint.showTileLangOutput", (place) => pane.show(place, "tilelang")),
    kernelCommand("tileLint.run", (place) => vscode.commands.executeCommand(RUN, place)),
    kernelCommand("tileLint.runWithTileLang", (place) => vscode.commands.executeCommand(RUN_WITH_TILELANG, place)),
    kernelCommand("tileLint.pickTarget", (place) => pickTarget(server, place)),
    vscode.commands.registerCommand("tileLint.menu", () => showMenu(server, currentPlace())),
    vscode.commands.registerCommand("tileLint.restart", () => server.restart()),
    vscode.workspace.onDidCloseTextDocument((document) => server.forget(document.uri.toString())),
    vscode.workspace.onDidGrantWorkspaceTrust(followPython),
    vscode.workspace.onDidChangeConfiguration(async (change) => {
      if (change.affectsConfiguration("tileLint.serverPath")) {
        await server.restart();
      } else if (change.affectsConfiguration("tileLint")) {
        await server.sendSettings();
      }
    }),
  );
  await followPython();
}

export async function deactivate(): Promise<void> {
  await activeServer?.stop();
}
