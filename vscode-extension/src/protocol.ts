/** What tile-lsp adds to LSP. Lines count from 0. docs/editors.md describes each message. */

import { NotificationType, RequestType } from "vscode-languageclient/node";

export const RUN = "tile-lint.run";
export const RUN_WITH_TILELANG = "tile-lint.runWithTileLang";
export const SHOW_GENERATED = "tile-lint.showGenerated";
export const SET_TARGET = "tile-lint.setTarget";

export type Engine = "tile-lint" | "tilelang";

/** Names the kernel at a line, or the nearest one. */
export interface Place {
  uri: string;
  line: number;
}

export interface KernelStatus {
  name: string;
  /** Kernels of one factory share out its lines. */
  firstLine: number;
  target: string;
  state: "ok" | "errors" | "partial" | "skipped";
  reason: string | null;
}

export interface FileStatus {
  uri: string;
  kernels: KernelStatus[];
  targets: string[];
  chosenTarget: string | null;
}

export interface GeneratedCode {
  kernel: string;
  target: string;
  language: string;
  lines: string[];
  /** For each generated line, the source lines that it came from. */
  sources: number[][];
  /** Why there is no code. */
  problem: string | null;
}

export interface RunResult {
  kernel: string;
  ok: boolean;
  summary: string;
  rows: [label: string, value: string][];
  milliseconds: number | null;
  report?: { checks: { status: "passed" | "failed" | "not checked" }[] };
}

export const statusNotification = new NotificationType<FileStatus>("tile-lint/status");
export const generatedRequest = new RequestType<Place & { engine: Engine }, GeneratedCode | null, void>(
  "tile-lint/generated",
);
