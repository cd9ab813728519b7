// Renders diffs: a handoff's changes in the detail pane, and the file diffs that the review of a send also uses.

import { parseFileDiffs } from "../../shelf/changes/review.ts";
import { describeCommit } from "../../shelf/format.ts";
import { getChangedPaths, type Handoff } from "../../shelf/handoff.ts";
import { formatCount, stripControlCharacters, sumBy, takeHead } from "../../utils/text.ts";
import { html, type Markup } from "./page.ts";

/** The limit on rendered lines across all files of a patch. */
const MAX_PATCH_LINES = 5000;
const MAX_LINE_LENGTH = 1000;
const MAX_PATHS = 100;
/** A patch with more lines than this starts with its files collapsed. */
const MAX_EXPANDED_PATCH_LINES = 80;
const CSS_CLASS_BY_LINE_PREFIX: Readonly<Record<string, string>> = { "+": "added", "-": "removed", "@": "hunk" };

interface FilePatch {
	readonly path: string;
	/** The lines from the first hunk header on. Empty for a binary file, a pure rename or a mode change. */
	readonly lines: readonly string[];
}

/** Splits the output of `git diff` by file. */
export function splitPatch(patch: string): FilePatch[] {
	return parseFileDiffs(Buffer.from(patch).toString("latin1")).map(({ path, diff }) => {
		const lines = diff.replace(/\n$/, "").split("\n");
		const firstHunkIndex = lines.findIndex((line) => line.startsWith("@@"));
		return { path: stripControlCharacters(path), lines: firstHunkIndex < 0 ? [] : lines.slice(firstHunkIndex) };
	});
}

/** Replaces control characters and bidirectional overrides with their code points, so that they hide no text. */
export function revealControlCharacters(text: string): string {
	const formatCodePoint = (character: string): string =>
		`⟨U+${character.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}⟩`;
	return text.replaceAll("\r\n", "\n").replace(/[^\P{Cc}\n\t]|[\u202A-\u202E\u2066-\u2069]/gu, formatCodePoint);
}

/** Returns whether the files, each given as its lines, are short enough to start expanded. */
export function isShortDiff(files: readonly (readonly string[])[]): boolean {
	return sumBy(files, (lines) => lines.length) <= MAX_EXPANDED_PATCH_LINES;
}

/** Renders one element for each run of lines with the same prefix, which keeps the DOM of a large diff small. */
function renderDiffLines(lines: readonly string[]): Markup[] {
	const runs: { className: string | undefined; text: string }[] = [];
	for (const line of lines) {
		const [className, lastRun] = [CSS_CLASS_BY_LINE_PREFIX[line.charAt(0)], runs.at(-1)];
		if (lastRun && lastRun.className === className) lastRun.text += `${line}\n`;
		else runs.push({ className, text: `${line}\n` });
	}
	return runs.map(({ className, text }) => html`<span class="${className}">${revealControlCharacters(text)}</span>`);
}

interface FileDiffOptions {
	readonly isOpen: boolean;
	/** The lines to render. Default: all. */
	readonly visibleLines?: readonly string[];
	readonly footer?: Markup | false;
}

/** Renders a collapsible diff of the file at `path`, with the counts of added and removed `lines`. */
export function renderFileDiff(path: string, lines: readonly string[], options: FileDiffOptions): Markup {
	const { isOpen, visibleLines = lines, footer } = options;
	const countLines = (prefix: string): number => lines.filter((line) => line.startsWith(prefix)).length;
	return html`<details class="file" ${isOpen && "open"}>
<summary><code>${revealControlCharacters(path)}</code> <span class="added">+${countLines("+")}</span> <span class="removed">−${countLines("-")}</span></summary>
<pre>${renderDiffLines(visibleLines)}</pre>
${footer}
</details>`;
}

function renderPatch(id: string, files: readonly FilePatch[]): Markup[] {
	const isOpen = isShortDiff(files.map(({ lines }) => lines));
	let remainingLines = MAX_PATCH_LINES;
	return files.map(({ path, lines }) => {
		if (lines.length === 0)
			return html`<p class="file"><code>${path}</code> <span class="muted">no lines to show</span></p>`;
		const visibleLines = lines
			.slice(0, remainingLines)
			.map((line) => (line.length > MAX_LINE_LENGTH ? `${takeHead(line, MAX_LINE_LENGTH)}…` : line));
		remainingLines -= visibleLines.length;
		const footer =
			visibleLines.length < lines.length &&
			html`<p class="muted">For ${formatCount(lines.length - visibleLines.length, "more line")}: <code>pi-handoff show ${id} --patch</code></p>`;
		return renderFileDiff(path, lines, { isOpen, visibleLines, footer });
	});
}

/** Renders the unpushed commits, the diff of each file in `patch`, and the paths of all other changed files. */
export function renderChanges(handoff: Handoff, patch = ""): Markup {
	const { commits } = handoff;
	const files = splitPatch(patch).slice(0, MAX_PATHS);
	const patchedPaths = new Set(files.map(({ path }) => path));
	const otherPaths = getChangedPaths(handoff).filter((path) => !patchedPaths.has(path));
	const commit = describeCommit(handoff);
	const unlistedCommitCount = commits ? commits.count - commits.subjects.length : 0;
	return html`${commit && html`<p class="muted">At commit <code>${commit}</code></p>`}
${
	commits &&
	html`<p>${formatCount(commits.count, "unpushed commit")}</p>
<ul class="commits">${commits.subjects.map((subject) => html`<li dir="auto">${subject}</li>`)}${unlistedCommitCount > 0 && html`<li class="muted">and ${unlistedCommitCount} earlier</li>`}</ul>`
}
${renderPatch(handoff.id, files)}
${otherPaths.slice(0, MAX_PATHS).map((path) => html`<p class="file"><code>${path}</code></p>`)}
${otherPaths.length > MAX_PATHS && html`<p class="muted">And ${formatCount(otherPaths.length - MAX_PATHS, "more file")}.</p>`}
${handoff.withheld?.slice(0, MAX_PATHS).map((path) => html`<p class="file"><code>${path}</code> <span class="muted">withheld, not sent</span></p>`)}
${files.length + otherPaths.length === 0 && !handoff.withheld?.length && html`<p class="muted">This handoff has no changed files.</p>`}`;
}
