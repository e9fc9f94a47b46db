/** Finding the server and the user's Python. Nothing here starts a program. */

import { existsSync } from "node:fs";
import * as path from "node:path";
import * as vscode from "vscode";

/** The part of the Python extension's API that we use. */
interface PythonApi {
  environments: {
    getActiveEnvironmentPath(resource?: vscode.Uri): { path: string };
    resolveEnvironment(environment: { path: string }): Promise<{ executable: { uri?: vscode.Uri } } | undefined>;
    onDidChangeActiveEnvironmentPath: vscode.Event<unknown>;
  };
}

const EXE = process.platform === "win32" ? ".exe" : "";

/** An untrusted folder could select an interpreter of its own making, so it gets none. */
export async function pythonEnvironments(): Promise<PythonApi["environments"] | undefined> {
  if (!vscode.workspace.isTrusted) {
    return undefined;
  }
  return (await vscode.extensions.getExtension<PythonApi>("ms-python.python")?.activate())?.environments;
}

export async function selectedPython(): Promise<string | undefined> {
  const environments = await pythonEnvironments();
  const active = environments?.getActiveEnvironmentPath(vscode.workspace.workspaceFolders?.[0]?.uri);
  return active && (await environments?.resolveEnvironment(active))?.executable.uri?.fsPath;
}

export function findServer(configured: string, python: string | undefined): string | undefined {
  if (configured) {
    return path.isAbsolute(configured) && existsSync(configured) ? configured : undefined;
  }
  const beside = python ? [path.dirname(python), path.join(path.dirname(python), "Scripts")] : [];
  // A relative entry of PATH would be looked up in the workspace.
  const onPath = (process.env["PATH"] ?? "").split(path.delimiter).filter((folder) => path.isAbsolute(folder));
  // An unrelated package on PyPI also installs a `tile-lsp`; only ours has `tile-lint` beside it.
  const found = [...beside, ...onPath].find((folder) =>
    ["tile-lsp", "tile-lint"].every((name) => existsSync(path.join(folder, name + EXE))),
  );
  return found && path.join(found, "tile-lsp" + EXE);
}

export async function explainMissingServer(configured: string, python: string | undefined): Promise<void> {
  const command = `${python ? `"${python}"` : "python"} -m pip install .`;
  const message = configured
    ? `tileLint.serverPath is not the full path of a file. Correct it, or clear it to search for tile-lsp.`
    : `tile-lsp is not in the selected Python environment or on PATH. Run \`${command}\` in a checkout of tile-lint.`;
  const choices = configured ? ["Open Settings"] : ["Copy Command", "Try Again", "Open Settings"];
  switch (await vscode.window.showErrorMessage(message, ...choices)) {
    case "Copy Command":
      return vscode.env.clipboard.writeText(command);
    case "Try Again":
      return vscode.commands.executeCommand("tileLint.restart");
    case "Open Settings":
      return vscode.commands.executeCommand("workbench.action.openSettings", "tileLint.serverPath");
  }
}
