/** The panel that shows run results. It runs no script. */

import * as vscode from "vscode";
import type { RunResult } from "./protocol";
import { runPage } from "./runPage";

export class RunView {
  private panel: vscode.WebviewPanel | undefined;
  private readonly previous = new Map<string, RunResult>();

  constructor(private readonly media: vscode.Uri) {}

  show(uri: string, result: RunResult): void {
    const key = `${uri} ${result.kernel}`;
    const panel = this.reveal();
    const { webview } = panel;
    panel.title = `Run: ${result.kernel}`;
    const style = webview.asWebviewUri(vscode.Uri.joinPath(this.media, "run.css")).toString();
    webview.html = runPage(result, this.previous.get(key), style, webview.cspSource);
    // A run that never started is no baseline for the next.
    if (result.rows.length > 0) {
      this.previous.set(key, result);
    }
  }

  private reveal(): vscode.WebviewPanel {
    if (this.panel) {
      this.panel.reveal(undefined, true);
    } else {
      this.panel = vscode.window.createWebviewPanel(
        "tileLint.run",
        "Run result",
        { viewColumn: vscode.ViewColumn.Beside, preserveFocus: true },
        { localResourceRoots: [this.media] },
      );
      this.panel.onDidDispose(() => (this.panel = undefined));
    }
    return this.panel;
  }
}
