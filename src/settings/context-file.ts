// Appends a rule to a project's context file, such as AGENTS.md. The existing bytes are never rewritten.

import { appendFileSync, lstatSync, readFileSync, realpathSync } from "node:fs";
import { getErrorMessage } from "../utils/errors.ts";
import { decodeText, readIfExists } from "../utils/fs.ts";
import { getTextKey } from "../utils/text.ts";

/** The change that appends a rule to a file, as the file was when it was read. */
export interface RuleAddition {
	readonly path: string;
	/** The file that is written if `path` is a symbolic link. */
	readonly linkTarget: string | undefined;
	/** The file's text with LF line endings, or undefined if the file does not exist. */
	readonly oldText: string | undefined;
	/** The text to append, with the file's line endings. */
	readonly appendedText: string;
}

const LIST_MARKER_PATTERN = /^[ \t]*(?:[-*+]|\d+[.)])[ \t]+/m;

/** Returns true if a line, a list item or a paragraph of `text` equals `rule`, apart from case and a final period. */
function containsRule(text: string, rule: string): boolean {
	const removeMarkers = (part: string): string => part.split(LIST_MARKER_PATTERN).join("");
	const items = text.split(/\n\s*\n|^#.*/m).flatMap((paragraph) => paragraph.split(LIST_MARKER_PATTERN));
	const normalizedRule = getTextKey(removeMarkers(rule));
	return (
		[...items, ...removeMarkers(text).split("\n")].some((part) => getTextKey(part) === normalizedRule) ||
		`\n${text}\n`.includes(`\n${formatListItem(rule)}\n`)
	);
}

const formatListItem = (rule: string): string => `- ${rule.trim().replace(/\n(?!\n)/g, "\n  ")}`;

/** Returns the line breaks that must follow `text`, so that a list item continues its list or starts a new one. */
function getSeparator(text: string): string {
	const content = text.trimEnd();
	if (!content) return /[^\n]$/.test(text) ? "\n" : "";
	const lastParagraph = content.split(/\n\s*\n/).at(-1) as string;
	const existingCount = text.slice(content.length).split("\n").length - 1;
	const requiredCount = /^- /m.test(lastParagraph) ? 1 : 2;
	return "\n".repeat(Math.max(requiredCount - existingCount, text.endsWith("\n") ? 0 : 1));
}

/** Reads `path` and returns the change that appends `rule`, or undefined if the file already has the rule. */
export function planRuleAddition(path: string, rule: string): RuleAddition | undefined {
	const isLink = lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink();
	let bytes: Buffer | undefined;
	try {
		bytes = readIfExists(() => readFileSync(path));
	} catch (error) {
		throw new Error(`The rule was not added, because ${path} cannot be read: ${getErrorMessage(error)}`, {
			cause: error,
		});
	}
	if (isLink && !bytes)
		throw new Error(`The rule was not added, because ${path} is a link to a missing file. Repair or remove the link.`);
	const oldText = bytes && decodeText(bytes, path);
	if (oldText && containsRule(oldText, rule)) return undefined;
	const lineEnding = bytes?.includes("\r\n") ? "\r\n" : "\n";
	const appendedText = `${getSeparator(oldText ?? "")}${formatListItem(rule)}\n`.replaceAll("\n", lineEnding);
	return { path, linkTarget: isLink ? realpathSync(path) : undefined, oldText, appendedText };
}

/** Writes `addition`. Appending keeps the file's byte-order mark, mode and links. */
export function applyRuleAddition({ path, oldText, appendedText }: RuleAddition): void {
	try {
		appendFileSync(path, appendedText, { flag: oldText === undefined ? "ax" : "a" });
	} catch (error) {
		throw new Error(`The rule could not be written to ${path}: ${getErrorMessage(error)}`, { cause: error });
	}
}
