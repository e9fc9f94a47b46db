/** The status bar item for the kernel at the cursor, and the pickers that it opens. */

import * as vscode from "vscode";
import { type KernelStatus, type Place, SET_TARGET } from "./protocol";
import { placeOf, type Server } from "./server";

const STATES: Record<KernelStatus["state"], { icon: string; text: string }> = {
  ok: { icon: "check", text: "checked" },
  errors: { icon: "error", text: "has errors" },
  partial: { icon: "info", text: "checked in part" },
  skipped: { icon: "circle-slash", text: "not checked" },
};

export function registerStatusBar(server: Server): vscode.Disposable[] {
  const item = vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Right, 101);
  item.name = "tile-lint";
  item.command = "tileLint.menu";

  function update(): void {
    const editor = vscode.window.activeTextEditor;
    const kernel = editor && server.kernelAt(placeOf(editor));
    void vscode.commands.executeCommand("setContext", "tileLint.hasKernels", Boolean(kernel));
    if (kernel) {
      const { icon, text } = STATES[kernel.state];
      item.text = `$(chip) ${kernel.target} $(${icon}) ${text}`;
      item.tooltip = [`tile-lint: ${kernel.name}`, kernel.reason].filter(Boolean).join("\n");
      item.show();
    } else if (!server.running && editor?.document.languageId === "python") {
      item.text = "$(circle-slash) tile-lint";
      item.tooltip = "tile-lsp is not running";
      item.show();
    } else {
      item.hide();
    }
  }

  update();
  return [
    item,
    server.onDidChange(update),
    vscode.window.onDidChangeActiveTextEditor(update),
    vscode.window.onDidChangeTextEditorSelection(update),
  ];
}

function command(label: string, id: string) {
  return { label, run: () => vscode.commands.executeCommand(id) };
}

export async function showMenu(server: Server, place: Place | undefined): Promise<void> {
  const kernel = place && server.kernelAt(place);
  const previews = [
    { ...command("$(chip) Switch target", "tileLint.pickTarget"), description: kernel?.target ?? "" },
    command("$(open-preview) Show generated code", "tileLint.showGenerated"),
  ];
  const runs = [
    command("$(play) Run on device", "tileLint.run"),
    command("$(package) Run with TileLang", "tileLint.runWithTileLang"),
  ];
  const picked = await vscode.window.showQuickPick(
    [
      ...(kernel ? previews : []),
      ...(kernel && vscode.workspace.isTrusted ? runs : []),
      command("$(refresh) Restart server", "tileLint.restart"),
      { label: "$(output) Show log", run: () => server.showLog() },
    ],
    { title: kernel ? `tile-lint: ${kernel.name}` : "tile-lint" },
  );
  await picked?.run();
}

export async function pickTarget(server: Server, { uri }: Place): Promise<void> {
  const status = server.status(uri);
  const choices = [null, ...(status?.targets ?? [])].map((target) => ({
    target,
    label: target ?? "As the file and its settings say",
    description: target === status?.chosenTarget ? "current" : "",
  }));
  const picked = await vscode.window.showQuickPick(choices, { title: "Check and preview this file for" });
  if (picked) {
    await vscode.commands.executeCommand(SET_TARGET, { uri, target: picked.target });
  }
}
