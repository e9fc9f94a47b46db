/** A run's report as HTML, beside the previous run of the same kernel. */

import type { RunResult } from "./protocol";

function escape(text: string): string {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

function comparison(current: RunResult, previous: RunResult | undefined): string {
  if (!current.milliseconds || !previous?.milliseconds) {
    return "";
  }
  const ratio = previous.milliseconds / current.milliseconds;
  const [word, factor] = ratio >= 1 ? ["faster", ratio] : ["slower", 1 / ratio];
  return factor < 1.01
    ? `<p class="change">Within 1% of the previous run</p>`
    : `<p class="change ${word}">${factor.toFixed(2)}&times; ${word} than the previous run</p>`;
}

function table(current: RunResult, previous: RunResult | undefined): string {
  const now = new Map(current.rows);
  const before = new Map(previous?.rows);
  const rows = [...new Set([...now.keys(), ...before.keys()])].map((label) => {
    const cells = (previous ? [now, before] : [now]).map((run) => `<td>${escape(run.get(label) ?? "")}</td>`);
    const differs = previous && now.get(label) !== before.get(label);
    return `<tr${differs ? ' class="differs"' : ""}><th>${escape(label)}</th>${cells.join("")}</tr>`;
  });
  const heading = previous ? "<thead><tr><th></th><th>This run</th><th>Previous run</th></tr></thead>" : "";
  return `<table>${heading}<tbody>${rows.join("")}</tbody></table>`;
}

/** Only a result that was compared with something is shown as passed. */
function verdict({ ok, report }: RunResult): string {
  const compared = report?.checks.some((check) => check.status === "passed");
  return !ok ? "failed" : compared ? "passed" : "unchecked";
}

export function runPage(current: RunResult, previous: RunResult | undefined, style: string, origin: string): string {
  return `<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src ${origin}">
<link rel="stylesheet" href="${escape(style)}">
</head>
<body>
<p class="summary ${verdict(current)}">${escape(current.summary)}</p>
${comparison(current, previous)}
${table(current, previous)}
</body>
</html>`;
}
