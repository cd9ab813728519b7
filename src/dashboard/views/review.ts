// Renders the review step of a send: the proposal's summary, the dossier, and every file and line of its code.

import type { SendProposal } from "../../shelf/actions/send.ts";
import type { CommitDiff, FileDiff } from "../../shelf/changes/review.ts";
import { formatCount } from "../../utils/text.ts";
import { isShortDiff, renderFileDiff, revealControlCharacters } from "./changes.ts";
import { html, type Markup } from "./page.ts";

/** Converts the `Label: value` lines of a proposal's summary. An indented line continues the previous value. */
function renderSummaryFields(summary: string): Markup[] {
	return summary.split(/\n(?! )/).map((field) => {
		const [label, ...value] = field.split(":");
		return html`<dt>${label}</dt><dd dir="auto">${value.join(":").replaceAll("\n  ", "\n").trim()}</dd>`;
	});
}

/** Returns the lines of a diff, without those of its header that only repeat the path or name the blobs. */
function getReviewLines({ diff }: FileDiff): string[] {
	const lines = diff.replace(/\n$/, "").split("\n");
	const firstHunkIndex = lines.findIndex((line) => line.startsWith("@@"));
	const isHeader = (index: number): boolean => firstHunkIndex < 0 || index < firstHunkIndex;
	return lines.filter((line, index) => !isHeader(index) || !/^(?:diff|index|---|\+\+\+) /.test(line));
}

/** Renders the whole proposal. Unlike the detail pane, it truncates no list and no line. */
export function renderReview({ summary, document, review: { commits, files, withheld } }: SendProposal): Markup {
	const allFiles = [...commits.flatMap((commit) => commit.files), ...files];
	const isOpen = isShortDiff(allFiles.map(getReviewLines));
	const renderFile = (file: FileDiff): Markup => renderFileDiff(file.path, getReviewLines(file), { isOpen });
	const renderCommit = ({ id, author, message, files: commitFiles }: CommitDiff): Markup =>
		html`<h3>Commit <code>${id.slice(0, 12)}</code> <span class="muted">${revealControlCharacters(author)}</span></h3>
<p class="verbatim" dir="auto">${revealControlCharacters(message)}</p>${commitFiles.map(renderFile)}`;
	const withheldItems = withheld.map(
		({ name, reason }) => html`<li>${revealControlCharacters(`${name}, since ${reason}`)}</li>`,
	);
	return html`<dl id="summary">${renderSummaryFields(summary)}</dl>
${withheld.length > 0 && html`<h3>Not sent</h3><ul class="found">${withheldItems}</ul>`}
${document !== undefined && html`<details class="file" id="leaving"><summary>The dossier as it will be sent</summary><pre><span>${revealControlCharacters(document)}</span></pre></details>`}
${commits.map(renderCommit)}
${files.length > 0 && html`<h3>Uncommitted changes in ${formatCount(files.length, "file")}</h3>${files.map(renderFile)}`}`;
}
