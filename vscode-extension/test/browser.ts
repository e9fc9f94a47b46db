/** Uses the extension in code-server as a person would. Started by tests/editor/test_vscode.py, which makes the files. */

import assert from "node:assert/strict";
import * as path from "node:path";
import { chromium, type Locator, type Page } from "playwright-core";

const [executablePath = "", address = "", project = "", screenshots = "", wide = ""] = process.argv.slice(2);
/** Long, for a loaded machine. Nothing waits this long when all is well. */
const PATIENCE = 90_000;
const ATTEMPT = 5_000;

/** VS Code renders a space as U+00A0. An inlay hint is part of its line, so the text must not span one. */
function words(text: string): RegExp {
  return new RegExp(text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&").replace(/ /g, "\\s"));
}

/** For a gesture that VS Code drops if it comes a moment too early. */
async function until(result: Locator, gesture: () => Promise<unknown>, timeout = ATTEMPT): Promise<void> {
  const deadline = Date.now() + PATIENCE;
  for (;;) {
    try {
      await gesture();
      return await result.first().waitFor({ state: "attached", timeout });
    } catch (error) {
      if (Date.now() > deadline) {
        throw error;
      }
    }
  }
}

class Editor {
  readonly source: Locator;
  readonly pane: Locator;

  constructor(readonly page: Page) {
    this.source = page.locator('.monaco-editor[data-uri$=".py"]');
    this.pane = page.locator('.monaco-editor[data-uri^="tile-lint:"]');
  }

  line(text: string, within = this.source): Locator {
    return within.locator(".view-line", { hasText: words(text) }).first();
  }

  lens(title: string): Locator {
    return this.source.locator(".codelens-decoration a", { hasText: words(title) });
  }

  async pick(keys: string, text: string, label = text): Promise<void> {
    const row = this.page.locator(".quick-input-list .monaco-list-row.focused:visible", { hasText: label });
    await until(row, async () => {
      await this.page.keyboard.press("Escape");
      await this.page.keyboard.press(keys);
      await this.page.locator(".quick-input-box input").fill(text, { timeout: ATTEMPT });
    });
    await this.page.keyboard.press("Enter");
  }

  command(title: string): Promise<void> {
    return this.pick("F1", `>${title}`, title);
  }

  /** Clicks the line where it is first visible: its start may be scrolled under the margin. */
  async click(text: string, within = this.source): Promise<void> {
    const line = this.line(text, within);
    await until(line, async () => {
      const [row, view] = [await line.boundingBox(), await within.locator(".editor-scrollable").first().boundingBox()];
      await line.click({ position: { x: (view?.x ?? 0) - (row?.x ?? 0) + 5, y: 8 }, timeout: ATTEMPT });
    });
  }

  /** Puts the cursor at the line's first character, and `right` further. */
  async goTo(text: string, right = 0): Promise<void> {
    await this.page.keyboard.press("Escape");
    await this.click(text);
    for (const key of ["End", "Home", ...Array<string>(right).fill("ArrowRight")]) {
      await this.page.keyboard.press(key);
    }
  }

  async retype(old: string, text: string): Promise<void> {
    await this.goTo(old);
    await this.page.keyboard.press("Shift+End");
    await this.page.keyboard.type(text, { delay: 15 });
  }

  hover(text: string, right: number, expected: RegExp): Promise<void> {
    return until(this.page.locator(".monaco-hover:visible", { hasText: expected }), async () => {
      await this.goTo(text, right);
      await this.page.keyboard.press("Control+k");
      await this.page.keyboard.press("Control+i");
    });
  }

  async shoot(name: string): Promise<void> {
    await this.page.waitForTimeout(700);
    await this.page.screenshot({ path: path.join(screenshots, `${name}.png`) });
  }

  async theme(scheme: "light" | "dark"): Promise<void> {
    await this.page.emulateMedia({ colorScheme: scheme });
    await this.page.locator(`.monaco-workbench.${scheme === "dark" ? "vs-dark" : "vs"}`).waitFor();
  }
}

async function squiggleAndQuickFix(editor: Editor): Promise<void> {
  const { page } = editor;
  const squiggle = editor.source.locator(".squiggly-error");
  assert.equal(await squiggle.count(), 0);
  await editor.retype("T.clear(total)", `${wide}T.claer(total)`);
  await squiggle.first().waitFor({ state: "attached" });
  await until(page.locator(".action-widget .monaco-list-row.focused", { hasText: /clear/ }), async () => {
    await page.keyboard.press("Escape");
    await page.keyboard.press("Control+.");
  });
  await page.keyboard.press("Enter");
  // The fix lands on the right characters only if the columns after the emoji and the Chinese are right.
  await editor.line(`${wide}T.clear(total)`).waitFor();
  await squiggle.first().waitFor({ state: "detached" });
  await editor.retype("T.clear(total)", "T.clear(total)");
}

async function sidePane(editor: Editor): Promise<void> {
  const marks = '.view-overlays [class*="TextEditorDecorationType"]';
  await until(editor.pane, () => editor.lens("Show generated code").click({ timeout: ATTEMPT }));
  await editor.retype("total[i, j] =", "total[i, j] = total[i, j] * 1234");
  await editor.line("1234", editor.pane).waitFor();
  await editor.pane.locator(marks).first().waitFor({ state: "attached" });
  await until(editor.source.locator(marks), () => editor.click("1234", editor.pane));

  await editor.goTo("T.copy(A[");
  await editor.line("tma_load", editor.pane).waitFor();
  await editor.shoot("side-pane");

  await editor.goTo("T.gemm");
  await editor.command("tile-lint: Switch Target");
  await editor.page.locator(".quick-input-list .monaco-list-row", { hasText: "sm_80" }).click();
  await editor.page.locator(".statusbar-item", { hasText: "sm_80" }).waitFor();
  await editor.line("ldmatrix", editor.pane).waitFor();
}

async function mistakeWithItsMessage(editor: Editor): Promise<void> {
  await editor.retype("T.copy(total, C", "T.copy(total, C[by * tile, bx * tile, 0])");
  await editor.hover("T.copy(total, C", 14, /3 indices[^]*rank-mismatch/);
  await editor.shoot("mistake");
  await editor.retype("T.copy(total, C", "T.copy(total, C[by * tile, bx * tile])");
  await editor.source.locator(".squiggly-error").first().waitFor({ state: "detached" });
}

async function trust(editor: Editor): Promise<void> {
  const { page } = editor;
  await editor.command("Workspaces: Manage Workspace Trust");
  await page.locator(".workspace-trust-editor .monaco-button", { hasText: /^Trust/ }).first().click();
  await page.locator(".workspace-trust-editor", { hasText: "You trust this folder" }).waitFor();
  await page.locator(".monaco-modal-editor-block .codicon-close:visible").first().click();
  await editor.lens("Run on device").waitFor();
}

async function runTwice(editor: Editor): Promise<void> {
  const view = editor.page.frameLocator("iframe.webview").frameLocator("#active-frame");
  await editor.goTo("T.gemm");
  // A click is lost if it comes while the lenses are being replaced.
  const run = (result: Locator) => until(result, () => editor.lens("Run on device").click(), PATIENCE / 3);
  await run(view.locator(".summary.unchecked", { hasText: /interpreter/i }));
  await editor.retype("def matmul", "def matmul(M=256, N=256, K=128, tile=128, depth=32):");
  await editor.line("grid 2x2").waitFor();
  await run(view.locator("tr.differs", { hasText: /tile=128[^]*tile=64/ }));
  await editor.shoot("run-light");
  await editor.theme("dark");
  await editor.shoot("run-dark");
}

async function session(editor: Editor): Promise<void> {
  const file = `vscode-remote://${new URL(address).host}${project}/matmul.py`;
  const query = new URLSearchParams({ folder: project, payload: JSON.stringify([["openFile", file]]) });
  await editor.page.goto(`${address}/?${query}`);

  // The folder starts untrusted: everything works but running.
  await editor.lens("Show generated code").waitFor();
  assert.equal(await editor.lens("Run on device").count(), 0);
  await editor.page.keyboard.press("Control+b");
  await squiggleAndQuickFix(editor);
  await editor.hover("T.gemm", 0, /CUDA for sm_90a[^]*wgmma/);

  await trust(editor);
  await editor.hover("T.gemm", 3, /wgmma/);
  await editor.shoot("hover");
  await mistakeWithItsMessage(editor);
  await sidePane(editor);
  await editor.theme("light");
  await editor.hover("total = T.alloc_fragment", 1, /in each of 128 threads/);
  await editor.shoot("layout");
  await runTwice(editor);

  await editor.goTo("T.gemm");
  await editor.pick("Control+p", "npu_add.py");
  await editor.hover("T.copy(X[start]", 3, /AscendC for ascend-a2[^]*DataCopy/);
  await editor.shoot("ascend");
}

async function main(): Promise<void> {
  const offline = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", ...offline] });
  const page = await browser.newPage({ viewport: { width: 1600, height: 640 }, colorScheme: "dark" });
  page.setDefaultTimeout(PATIENCE);
  const editor = new Editor(page);
  try {
    await session(editor);
  } catch (error) {
    await editor.shoot("failure");
    throw error;
  } finally {
    await browser.close();
  }
}

void main();
