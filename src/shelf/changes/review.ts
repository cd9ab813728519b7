// Describes all code that a send would transmit, as data and as text, so that the sender can read it first.

import { formatCount, stripControlCharacters } from "../../utils/text.ts";
import type { WithheldItem } from "./working-tree.ts";

export interface FileDiff {
	/** The path relative to the repository root. */
	readonly path: string;
	/** The unified diff with its header. It may have control characters. The payload of a binary file is omitted. */
	readonly diff: string;
	readonly isBinary: boolean;
}

export interface CommitDiff {
	readonly id: string;
	/** The name and the e-mail address. */
	readonly author: string;
	readonly message: string;
	readonly files: readonly FileDiff[];
}

/** The code that a send transmits and the code that it withholds. No list is truncated. */
export interface CodeReview {
	/** The unpushed commits, oldest first. */
	readonly commits: readonly CommitDiff[];
	/** The uncommitted changes. */
	readonly files: readonly FileDiff[];
	readonly withheld: readonly WithheldItem[];
}

export const EMPTY_CODE_REVIEW: CodeReview = { commits: [], files: [], withheld: [] };

export const decodeLatin1AsUtf8 = (latin1: string): string => Buffer.from(latin1, "latin1").toString();

const ESCAPED_CHARACTERS: Readonly<Record<string, string>> = {
	a: "\x07",
	b: "\b",
	t: "\t",
	n: "\n",
	v: "\v",
	f: "\f",
	r: "\r",
};

/** Reverses git's C-style quoting of a path. Both the input and the result are latin1. */
function unquotePath(name: string): string {
	if (!name.startsWith('"')) return name;
	return name
		.slice(1, -1)
		.replace(/\\([0-7]{3}|.)/g, (_, escaped: string) =>
			escaped.length === 3
				? String.fromCharCode(Number.parseInt(escaped, 8))
				: (ESCAPED_CHARACTERS[escaped] ?? escaped),
		);
}

/** Splits `diff` by each file's new path. The diff and the results are latin1: one character per byte. */
export function splitDiffByFile(diff: string): Map<string, string> {
	const diffsByFile = new Map<string, string>();
	for (const fileDiff of diff.split(/(?<=\n)(?=diff --(?:git|cc) )/)) {
		const [, format, names = ""] = /^diff --(git|cc) ([^\n]*)/.exec(fileDiff) ?? [];
		if (!format) continue;
		const wholeName = format === "cc" ? names : /\nrename to ([^\n]*)/.exec(fileDiff)?.[1];
		// Without a rename, a `git` header is `a/NAME b/NAME`, so its second half is the `b/` path.
		const name = wholeName ? unquotePath(wholeName) : unquotePath(names.slice((names.length + 1) / 2)).slice(2);
		const path = decodeLatin1AsUtf8(name);
		diffsByFile.set(path, (diffsByFile.get(path) ?? "") + fileDiff);
	}
	return diffsByFile;
}

/** Parses the latin1 output of `git diff --binary`. */
export function parseFileDiffs(diff: string): FileDiff[] {
	return [...splitDiffByFile(diff)].map(([path, fileDiff]) => {
		const [header = "", payload] = fileDiff.split(/(?<=\nGIT binary patch\n)/);
		return { path, diff: decodeLatin1AsUtf8(header), isBinary: payload !== undefined };
	});
}

/** Formats the whole review as plain text without control characters. Returns "" if it has no file or commit. */
export function formatCodeReview({ commits, files, withheld }: CodeReview): string {
	if (commits.length + files.length === 0 && withheld.every(({ kind }) => kind === "commits")) return "";
	const formatList = (heading: string, lines: readonly string[]): string[] =>
		lines.length > 0 ? [`${heading}:\n${lines.map((line) => `  ${line.replaceAll("\n", " ")}\n`).join("")}`] : [];
	const joinDiffs = (fileDiffs: readonly FileDiff[]): string => fileDiffs.map(({ diff }) => diff).join("");
	const paths = new Set([...commits.flatMap((commit) => commit.files), ...files].map(({ path }) => path));
	const sections = [
		...formatList(`Sent, ${formatCount(paths.size, "file")}`, [...paths]),
		...formatList(
			"Withheld, NOT sent",
			withheld.map(({ name, reason }) => `${name}, since ${reason}`),
		),
		...commits.map(
			({ id, author, message, files }) =>
				`Commit ${id}\nAuthor: ${author}\n\n${message.replace(/^/gm, "    ")}\n\n${joinDiffs(files)}`,
		),
		...(files.length > 0 ? [`Uncommitted work:\n\n${joinDiffs(files)}`] : []),
	];
	// ESC becomes visible, because stripping an escape sequence would hide the text in it.
	return stripControlCharacters(sections.join("\n").replaceAll("\x1b", "␛"));
}
