// Formats the request that asks the writer for notes.

import { formatNoteLine } from "../record/numbered-notes.ts";
import { isEmptyNote } from "../record/rules.ts";
import type { RedactedText, Redactor } from "../redaction/redactor.ts";
import type { NoteQuestion } from "../templates/compiler.ts";
import type { DeclaredRoles } from "../templates/roles.ts";
import { getNoteRole, isListRole } from "../templates/roles.ts";
import type { NumberedNote, RecordedMessage, RequestOutcome } from "../transcript/record-format.ts";
import type { Turn } from "../transcript/types.ts";
import {
	collapseWhitespace,
	escapeWrapperTags,
	estimateTextTokens,
	formatDate,
	formatEarlierDate,
	formatPreview,
	sumBy,
} from "../utils/text.ts";
import { selectWithinBudget, truncateMiddle } from "../utils/truncate.ts";

/** The inputs of a notes request. */
export interface NotesRequest {
	/** Returns the sections to write. */
	getQuestions(): readonly NoteQuestion[];
	/** The redacted goal, or "" if there is none. */
	readonly focus: string;
	/** The text of each rule that is already pinned. */
	readonly pinnedRules: readonly string[];
	/** Returns the numbered notes that the next dossier would have room for. */
	getNumberedNotes(): readonly NumberedNote[];
	/** The user's messages in the record, redacted. */
	readonly messages: readonly RecordedMessage[];
	/** Those of `messages` that an earlier session handed off without notes. No writer has seen them. */
	readonly unnotedMessages: readonly RecordedMessage[];
	readonly outcomes: readonly RequestOutcome[];
	readonly roles: DeclaredRoles;
	/** The redactor of the session that the notes are about. */
	readonly redactor: Redactor;
	/** The id of the last turn that the writer will see. */
	readonly covers: string;
	/** Set if the writer brings earlier notes up to date. It has those that are no list, and the turns since. */
	readonly update?: { readonly sections: Notes["sections"]; readonly turnIds: ReadonlySet<string> };
	/** Returns the complete notes, given the writer's answer to this request. */
	complete(answer: Notes): Notes;
}

/** The turns in the writer's context, and the text in which it may see earlier dossiers. */
export interface WriterContext {
	readonly turns: readonly Turn[];
	readonly text: string;
}

interface RequestOptions {
	/** If true, the writer is not given the option to reply WAIT. */
	readonly skipReadinessCheck: boolean;
	/** Why the previous reply was unusable, on a retry. */
	readonly previousProblem?: string;
	/** What the writer reads before the request. The request repeats nothing that is there. Default: nothing. */
	readonly context?: WriterContext;
}

const GENERAL_INSTRUCTIONS = [
	"This is from the handoff extension, not from the user. A fresh agent takes over this work and sees none of the",
	"conversation. Code gives it the user's messages, the names of the files, and the last few steps. All else it learns",
	"from you alone. Use all your words, on what it could not work out. Be terse and exact: fragments, real names, values and",
	'errors. State nothing that the conversation does not show, and no secret. Write just "None." where there is nothing.',
	"Use the language that the user writes in, but keep the headings and quoted keywords as they are. Call no tool.",
].join(" ");

const PINNED_RULES_INSTRUCTIONS = [
	"These rules are pinned and carry over by themselves. Quote one only if the user has since changed it, and then add",
	"the line `later the user said: > exact words`.",
].join(" ");
const MAX_RULE_PREVIEW_LENGTH = 300;

const NUMBERED_NOTES_INSTRUCTIONS = [
	"Numbered entries (D1, F1, P1…) carry over by themselves: do not repeat them. If one no longer holds, write",
	'"F2: the new text" or "F2: gone", and for a finished step "P2: done". The new text replaces the old one, so it',
	"must stand alone. Then, one per line and without a number, what is new in this session.",
].join(" ");

function formatNumberedNotes(
	{ getNumberedNotes, getQuestions, roles }: NotesRequest,
	{ text }: WriterContext,
): string[] {
	const notes = getNumberedNotes();
	if (notes.length === 0 || !getQuestions().some(({ title }) => isListRole(getNoteRole(title, roles)))) return [];
	const unseenLines = notes.map(formatNoteLine).filter((line) => !text.includes(line));
	return [NUMBERED_NOTES_INSTRUCTIONS, ...(unseenLines.length > 0 ? ["These entries exist too:", ...unseenLines] : [])];
}

const UNSEEN_MESSAGE_TOKENS = { total: 8000, each: 250 };

/** Returns the user's messages that a dossier without notes had to cut, so that no writer has ever seen them. */
function formatUnseenMessages({ unnotedMessages, outcomes }: NotesRequest, context: WriterContext): string[] {
	const finishedNumbers = new Set(outcomes.flatMap(({ place, calls }) => (calls > 0 ? place : [])));
	const unseenMessages = unnotedMessages
		.filter(({ text }) => !context.text.includes(text))
		.map((message) => ({
			...message,
			text: truncateMiddle(collapseWhitespace(message.text), UNSEEN_MESSAGE_TOKENS.each, "", "…"),
		}));
	const lines = selectWithinBudget(
		unseenMessages,
		UNSEEN_MESSAGE_TOKENS.total,
		({ text }) => estimateTextTokens(text),
		// A request that the agent carried out is the least likely to matter still.
		({ place }) => Number(!finishedNumbers.has(place)),
	).map(({ place, text }) => `> #${place} ${text}`);
	return lines.length > 0 ? ["The user also wrote this earlier, and no notes cover it yet:", ...lines] : [];
}

const MAX_LISTED_DAYS = 7;

/** Returns the date of each earlier day's first message in the context, since a conversation shows no dates. */
function formatMessageDates({ messages }: NotesRequest, { turns }: WriterContext): string[] {
	const contextIds = new Set(turns.map(({ id }) => id));
	const messagesByDate = Map.groupBy(
		messages.filter(({ id }) => contextIds.has(id)),
		({ at }) => formatEarlierDate(at),
	);
	if (!messagesByDate.keys().some(Boolean)) return [];
	const dayStarts = Array.from(
		messagesByDate,
		([date, [first]]) => `${date || "today"} from ${JSON.stringify(formatPreview(first?.text ?? "", 30))}`,
	);
	return [`Today is ${formatDate(Date.now())}. The user wrote: ${dayStarts.slice(-MAX_LISTED_DAYS).join("; ")}.`];
}

const UPDATE_INSTRUCTIONS = [
	"You wrote the notes below earlier, and the conversation has gone on. Bring them up to date: remove or correct",
	'whatever the user has since changed. Write just "=" under a heading whose text still holds. The rules carry over, but',
	"quote again each permission that still holds.",
].join(" ");

function formatEarlierSections({ update }: NotesRequest): string[] {
	if (!update) return [];
	const sections = [...update.sections].filter(([, text]) => !isEmptyNote(text));
	return [UPDATE_INSTRUCTIONS, ...sections.map(([title, text]) => `${title}, until now: ${collapseWhitespace(text)}`)];
}

const READINESS_INSTRUCTIONS = [
	'If a handoff now would do harm (an edit is half made, or a result must be seen first), reply only "WAIT: reason".',
	'Unfinished work is no reason to wait. Otherwise reply "READY", then every section below.',
].join(" ");

/** Formats the request text. Only section titles may start a line with `## `. */
export function formatNotesRequest(
	request: NotesRequest,
	{ skipReadinessCheck, previousProblem, context = { turns: [], text: "" } }: RequestOptions,
): RedactedText {
	const { getQuestions, focus, pinnedRules, redactor } = request;
	const lines = [
		GENERAL_INSTRUCTIONS,
		skipReadinessCheck
			? 'The handoff happens now. Reply "READY", then every section below, and note what is half done.'
			: READINESS_INSTRUCTIONS,
		focus &&
			`The next agent's goal is ${JSON.stringify(focus)}. Spend your words on what that goal needs, but keep every rule and entry.`,
		pinnedRules.length > 0 &&
			`${PINNED_RULES_INSTRUCTIONS}\n${pinnedRules.map((rule) => `> ${formatPreview(rule, MAX_RULE_PREVIEW_LENGTH)}`).join("\n")}`,
		...formatMessageDates(request, context),
		...formatUnseenMessages(request, context),
		...formatEarlierSections(request),
		...formatNumberedNotes(request, context),
		previousProblem &&
			`Your last reply was not enough: ${collapseWhitespace(previousProblem)}. Write every section below.`,
		...getQuestions().map(({ title, maxWords, guidance }) =>
			`## ${title}\nAt most ${maxWords} words. ${collapseWhitespace(guidance)}`.trim(),
		),
	];
	return redactor.redactDocument(
		`<handoff-request>\n${escapeWrapperTags(lines.filter(Boolean).join("\n"))}\n</handoff-request>`,
	);
}

/** Returns an upper estimate of the reply's tokens. Three per word allows for languages that need more than English. */
export function estimateMaxReplyTokens(questions: readonly NoteQuestion[]): number {
	return 500 + sumBy(questions, ({ maxWords }) => maxWords * 3);
}

/** Returns the expected size of a reply that uses all of its words. */
export function estimateReplyTokens(questions: readonly NoteQuestion[]): number {
	return sumBy(questions, ({ maxWords }) => (maxWords * 4) / 3);
}

/** The sections parsed from the writer's reply. */
export interface Notes {
	/** The text of each section, by title. */
	readonly sections: ReadonlyMap<string, string>;
	/** The id of the last turn that the writer saw. */
	readonly covers: string;
	/** The requested sections that the writer failed to deliver, if there are any. */
	readonly missingTitles?: readonly string[];
}
