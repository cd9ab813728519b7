// Parses the writer's reply into note sections, discarding thinking, drafts and sections that were not requested.

import { type DeclaredRoles, getNoteRole, isListRole, ROLE_TITLES } from "../templates/roles.ts";
import type { ReplyTurn } from "../transcript/types.ts";
import { normalizeHeading, splitMarkdownLines, splitSections } from "../utils/markdown.ts";
import type { Notes } from "./request.ts";

const THINKING_TAG_NAMES = "(?:think|thinking|thought|reasoning)";
/** Matches a thinking block, even an unclosed one. A closing tag after a backtick is quoted, and does not end it. */
const THINKING_BLOCK_PATTERN = new RegExp(
	`^[ \\t]*<(${THINKING_TAG_NAMES})>[\\s\\S]*?(?:(?<!\`)</\\1>|(?![\\s\\S]))`,
	"gim",
);
/** Matches thinking that has only a closing tag, because some chat templates put the opening tag in the prompt. */
const UNOPENED_THINKING_BLOCK_PATTERN = new RegExp(
	`^[\\s\\S]*?</${THINKING_TAG_NAMES}>(?=\\s*(?:READY|WAIT|\\n\\W*(?:READY|WAIT)|\\n#))`,
	"i",
);
const WORD_LIMIT_PATTERN = /^At most \d+ words\.\s*/;
/** Request lines of up to this many characters are not treated as echoes, since short guidance can equal an answer. */
const MIN_ECHO_LENGTH = 15;
const BOLD_LINE_PATTERN = /^(\*\*|__).+\1:?[ \t]*$/;
const HEADING_PATTERN = /^ {0,3}(#{1,6})[ \t](.*)/;

/** Removes thinking blocks, which servers without a reasoning parser leave in the reply text. */
function stripThinking(text: string): string {
	return text.replace(THINKING_BLOCK_PATTERN, "").replace(UNOPENED_THINKING_BLOCK_PATTERN, "").trim();
}

/** Removes lines copied from `requestText`. A small model may echo the request, which would parse as valid notes. */
export function stripEchoedRequest(text: string, requestText: string): string {
	const instructions = requestText.split("\n").filter((line) => !/^(## |> )/.test(line));
	const guidance = instructions.map((line) => line.replace(WORD_LIMIT_PATTERN, ""));
	const requestLines = new Set([...instructions, ...guidance].filter((line) => line.length > MIN_ECHO_LENGTH));
	return text
		.split("\n")
		.flatMap((line) => (requestLines.has(line.trim()) ? [] : line.replace(WORD_LIMIT_PATTERN, "")))
		.join("\n");
}

/**
 * Truncates each section at the first unrequested heading of the level that the requested titles have in `reply`. The
 * permissions end at any heading or bold line, because that may be "Not allowed". A section with a role gets the role's
 * default title.
 */
function removeExtraSections(
	bodies: ReadonlyMap<string, string>,
	reply: string,
	roles: DeclaredRoles,
): Map<string, string> {
	const titleKeys = new Set([...bodies.keys()].map(normalizeHeading));
	const headings = splitMarkdownLines(reply).map(({ text, isCode }) => (isCode ? null : HEADING_PATTERN.exec(text)));
	const headingMarker = headings.find((heading) => titleKeys.has(normalizeHeading(heading?.[2] ?? "")))?.[1] ?? "##";
	const truncateSection = (title: string, body: string): string => {
		const isExtraHeading = (line: string): boolean =>
			getNoteRole(title, roles) === "permissions"
				? HEADING_PATTERN.test(line) || BOLD_LINE_PATTERN.test(line)
				: HEADING_PATTERN.exec(line)?.[1] === headingMarker;
		const lines = splitMarkdownLines(body);
		const endIndex = lines.findIndex(({ text, isCode }) => !isCode && isExtraHeading(text));
		if (endIndex < 0) return body;
		return (
			lines
				.slice(0, endIndex)
				.map(({ text }) => text)
				.join("\n")
				.trim() || "None."
		);
	};
	return new Map(
		Array.from(bodies, ([title, body]) => {
			const role = getNoteRole(title, roles);
			return [role ? ROLE_TITLES[role] : title, truncateSection(title, body)];
		}),
	);
}

/** The writer's raw reply. */
export interface WriterReply extends Pick<ReplyTurn, "text" | "calls" | "ending" | "error"> {
	/** True if the request failed because it exceeded the context window. */
	readonly isContextOverflow?: boolean;
}

type ParsedReply =
	| { readonly type: "notes"; readonly notes: Notes["sections"] }
	| { readonly type: "unready"; readonly reason: string }
	/** `notes` has the sections that can be kept nevertheless. */
	| {
			readonly type: "unusable";
			readonly problem: string;
			readonly notes: Notes["sections"];
			readonly missingTitles: readonly string[];
	  };

/** Matches a READY line (group 1) or a WAIT line with its reason (group 2), but not prose like "Wait, let me think". */
const VERDICT_PATTERN =
	/^[ \t>#*_`]*(?:(READY|[Rr]eady)[*_`.!: \t]*$|(?:WAIT\b|[Ww]ait(?=[*_]*(?::|$)))[*_`:\s–—-]*(.*))/gm;

/** Removes a code fence that encloses all sections, and any text after it. */
function stripOuterFence(text: string): string {
	const lines = text.split("\n");
	const isFence = (line: string): boolean => /^\s*(```|~~~)/.test(line);
	const [openingIndex, closingIndex] = [lines.findIndex(isFence), lines.findLastIndex(isFence)];
	return lines
		.filter((_, index) => index !== openingIndex && (closingIndex === openingIndex || index < closingIndex))
		.join("\n");
}

/** With `isCutOff`, the last section is discarded, because it may end in the middle of a quote or a sentence. */
function parseAnswer(text: string, titles: readonly string[], roles: DeclaredRoles, isCutOff: boolean): ParsedReply {
	const directSplit = splitSections(text, titles);
	const sectionsText = directSplit.bodies.size > 0 ? text : stripOuterFence(text);
	const { preamble, bodies } = sectionsText === text ? directSplit : splitSections(sectionsText, titles);
	const verdict = [...preamble.matchAll(VERDICT_PATTERN)].at(-1);
	if (verdict && !verdict[1]) return { type: "unready", reason: verdict[2]?.trim() || "no reason given" };

	// A list without lines has no changes. Only a reply with none of the lists has ignored them.
	const listTitles = titles.filter((title) => isListRole(getNoteRole(title, roles)));
	const requiredTitles = listTitles.some((title) => bodies.get(title))
		? titles.filter((title) => !listTitles.includes(title))
		: titles;
	const absentTitles = requiredTitles.filter((title) => !bodies.has(title));
	const emptyTitles = requiredTitles.filter((title) => bodies.get(title) === "");
	// An empty section usually means "None.". If the first, the last or most are empty, the reply is incomplete.
	const invalidEmptyTitles =
		emptyTitles.length > titles.length / 2
			? emptyTitles
			: emptyTitles.filter((title) => [titles[0], titles.at(-1)].includes(title));
	const unansweredTitles = [...absentTitles, ...invalidEmptyTitles];
	if (unansweredTitles.length === 0 && !isCutOff)
		return { type: "notes", notes: removeExtraSections(bodies, sectionsText, roles) };
	const usableBodies = new Map([...bodies].slice(0, isCutOff ? -1 : undefined).filter(([, body]) => body));
	const missingTitles = titles.filter((title) => !usableBodies.has(title));
	return {
		type: "unusable",
		problem: isCutOff ? "it was cut off at the token limit, so be shorter" : `it lacked ${missingTitles.join(", ")}`,
		notes: removeExtraSections(usableBodies, sectionsText, roles),
		missingTitles,
	};
}

/**
 * Parses `reply` into the sections named in `titles`, a WAIT verdict, or the problem that makes it unusable. The
 * problem's text is sent to the writer on a retry.
 */
export function parseWriterReply(
	reply: WriterReply,
	titles: readonly string[],
	roles: DeclaredRoles = {},
): ParsedReply {
	const isCutOff = reply.ending === "cutOff";
	const text = stripThinking(reply.text.replace(/\r\n?/g, "\n"));
	if (reply.calls.length > 0 || (!text && !isCutOff))
		return {
			type: "unusable",
			problem: reply.calls.length > 0 ? "it called a tool" : "it was empty",
			notes: new Map(),
			missingTitles: titles,
		};
	// A model that starts over repeats READY. Use its last complete answer, and treat the others as drafts.
	const answers = text.split(/^READY[ \t]*$/m).slice(1);
	const lastUsableAnswer = (answers.length > 1 ? answers : [])
		.map((answer, index) => parseAnswer(answer, titles, roles, isCutOff && index === answers.length - 1))
		.findLast(({ type }) => type === "notes");
	return lastUsableAnswer ?? parseAnswer(text, titles, roles, isCutOff);
}
