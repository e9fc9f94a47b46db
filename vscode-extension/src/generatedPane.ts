/** The side pane with a kernel's generated code: a read-only document, so the user's text is never markup. */

import * as vscode from "vscode";
import type { Engine, GeneratedCode, Place } from "./protocol";
import { placeOf, type Server } from "./server";

const SCHEME = "tile-lint";
const PANE = vscode.Uri.from({ scheme: SCHEME, path: "/Generated code" });
/** The heading always takes this many lines, so that the code does not jump while the user types. */
const HEADING_LINES = 2;

function editorsOf(uri: string): vscode.TextEditor[] {
  return vscode.window.visibleTextEditors.filter((editor) => editor.document.uri.toString() === uri);
}

function wholeLines(lines: number[]): vscode.Range[] {
  return lines.map((line) => new vscode.Range(line, 0, line, 0));
}

export class GeneratedPane implements vscode.TextDocumentContentProvider {
  private readonly changed = new vscode.EventEmitter<vscode.Uri>();
  readonly onDidChange = this.changed.event;
  private readonly marked = vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    backgroundColor: new vscode.ThemeColor("editor.wordHighlightStrongBackground"),
    overviewRulerColor: new vscode.ThemeColor("editorOverviewRuler.wordHighlightStrongForeground"),
  });
  private readonly dimmed = vscode.window.createTextEditorDecorationType({ opacity: "0.45" });
  private engine: Engine = "tile-lint";
  private code: GeneratedCode | undefined;
  /** Why `code` is not that of the current text. */
  private outdated: string | undefined;
  private request: vscode.CancellationTokenSource | undefined;
  /** The source place that the pane follows. */
  place: Place | undefined;

  constructor(private readonly server: Server) {}

  register(): vscode.Disposable[] {
    return [
      this.marked,
      this.dimmed,
      vscode.workspace.registerTextDocumentContentProvider(SCHEME, this),
      this.server.onDidChange((uri) => this.checked(uri)),
      vscode.window.onDidChangeTextEditorSelection((event) => this.cursorMoved(event)),
      vscode.window.onDidChangeActiveTextEditor((editor) => editor && this.follow(placeOf(editor))),
      vscode.window.onDidChangeVisibleTextEditors(() => this.visibilityChanged()),
      vscode.workspace.onDidChangeTextDocument(({ document }) => document.uri.scheme === SCHEME && this.decorate()),
    ];
  }

  provideTextDocumentContent(): string {
    const author = this.engine === "tilelang" ? "TileLang's own output" : "tile-lint's lowering";
    const title = this.code ? `${this.code.kernel} for ${this.code.target}: ${author}` : "No kernel yet";
    const heading = [title, this.outdated].map((line) => (line ? `// ${line.replace(/\s+/g, " ")}` : ""));
    return [...heading, ...(this.code?.lines ?? [])].join("\n");
  }

  async show(place: Place, engine: Engine): Promise<void> {
    this.moveTo(place, engine);
    const viewColumn = editorsOf(PANE.toString())[0]?.viewColumn ?? vscode.ViewColumn.Beside;
    await vscode.window.showTextDocument(PANE, { viewColumn, preserveFocus: true, preview: false });
    await this.refresh();
  }

  private get visible(): boolean {
    return editorsOf(PANE.toString()).length > 0;
  }

  private isShown(place: Place): boolean {
    return this.place?.uri === place.uri && this.server.kernelAt(place) === this.server.kernelAt(this.place);
  }

  private moveTo(place: Place, engine: Engine): void {
    if (!this.isShown(place) || engine !== this.engine) {
      this.code = undefined;
    }
    this.place = place;
    this.engine = engine;
    void vscode.commands.executeCommand("setContext", "tileLint.showsTileLang", engine === "tilelang");
  }

  private follow(place: Place): void {
    // TileLang executes the file, so it runs only when asked and never because the cursor moved.
    if (!this.visible || this.engine === "tilelang" || !this.server.kernelAt(place)) {
      return;
    }
    const shown = this.isShown(place);
    this.moveTo(place, this.engine);
    if (shown) {
      this.decorate();
    } else {
      void this.refresh();
    }
  }

  private checked(uri: string | undefined): void {
    const active = vscode.window.activeTextEditor;
    if (active && uri !== this.place?.uri) {
      this.follow(placeOf(active));
    } else if (this.engine === "tilelang" && uri) {
      this.display("The file has changed. Choose Show TileLang's Own Output to compile it again.");
    } else {
      this.visibilityChanged();
    }
  }

  private visibilityChanged(): void {
    if (this.visible && this.engine === "tile-lint") {
      void this.refresh();
    }
    this.decorate();
  }

  private async refresh(): Promise<void> {
    if (!this.place) {
      return;
    }
    this.request?.cancel();
    this.request = new vscode.CancellationTokenSource();
    const { token } = this.request;
    if (this.engine === "tilelang") {
      this.display("Compiling with TileLang...");
    }
    // The server refuses a request that an edit has overtaken. Its next status brings us here again.
    const code = await this.server.generated(this.place, this.engine, token).catch(() => undefined);
    if (token.isCancellationRequested || code === undefined) {
      return;
    }
    if (code && (!code.problem || code.kernel !== this.code?.kernel || code.target !== this.code.target)) {
      this.code = code;
    }
    // Half-typed code keeps the last good output in view, dimmed.
    this.display(code ? (code.problem ?? undefined) : "This file has no kernel.");
    const document = editorsOf(PANE.toString())[0]?.document;
    if (code && document && document.languageId !== code.language) {
      await vscode.languages.setTextDocumentLanguage(document, code.language);
    }
  }

  private display(outdated: string | undefined): void {
    this.outdated = outdated;
    this.changed.fire(PANE);
    this.decorate();
  }

  private cursorMoved({ textEditor, kind }: vscode.TextEditorSelectionChangeEvent): void {
    if (textEditor.document.uri.scheme !== SCHEME) {
      this.follow(placeOf(textEditor));
    } else if (kind !== undefined) {
      // Without a kind, the cursor moved only because the pane's text was replaced.
      this.decorate();
    }
  }

  /** Marks the lines that match the cursor's, and scrolls the other side to them. */
  private decorate(): void {
    const panes = editorsOf(PANE.toString());
    const sources = editorsOf(this.place?.uri ?? "");
    const map = (!this.outdated && panes.length > 0 && this.code?.sources) || [];
    const activePane = panes.find((pane) => pane === vscode.window.activeTextEditor);
    const sourceLines = activePane ? (map[activePane.selection.active.line - HEADING_LINES] ?? []) : [];
    const wanted = activePane ? sourceLines[0] : this.place?.line;
    const generatedLines = map.flatMap((lines, at) => (lines.includes(wanted ?? -1) ? [at + HEADING_LINES] : []));

    for (const editor of vscode.window.visibleTextEditors) {
      const lines = panes.includes(editor) ? generatedLines : sources.includes(editor) ? sourceLines : [];
      const ranges = wholeLines(lines);
      editor.setDecorations(this.marked, ranges);
      if (ranges[0] && editor !== activePane) {
        editor.revealRange(ranges[0], vscode.TextEditorRevealType.InCenterIfOutsideViewport);
      }
    }
    for (const pane of panes) {
      const body = new vscode.Range(HEADING_LINES, 0, pane.document.lineCount, 0);
      pane.setDecorations(this.dimmed, this.outdated ? [body] : []);
    }
  }
}
