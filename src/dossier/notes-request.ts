// Prepares the request for a dossier's notes: for all of them, or for what has changed since earlier ones.

import type { Notes, NotesRequest } from "../notes/request.ts";
import { filterNoteList, formatNoteLine, NumberedNotes } from "../record/numbered-notes.ts";
import { isEmptyNote } from "../record/rules.ts";
import type { NoteQuestion } from "../templates/compiler.ts";
import { getNoteRole, isListRole, LIST_ROLES, ROLE_TITLES } from "../templates/roles.ts";
import type { NumberedNote } from "../transcript/record-format.ts";
import { getStoredRecord, type Turn } from "../transcript/types.ts";
import { collectStrings, estimateTextTokens, sumBy } from "../utils/text.ts";
import { estimateListTokens } from "../utils/truncate.ts";
import { createSectionReader, redactNumberedNotes, type SessionNotes } from "./collect-notes.ts";
import { findTurnsAfter } from "./earlier-notes.ts";
import { NOTES_BUDGET } from "./render.ts";

/** A session, and the request for all of its notes with the template's word limits. */
export interface NotesSource extends Omit<NotesRequest, "getNumberedNotes" | "update" | "complete"> {
	readonly turns: readonly Turn[];
	readonly sessionNotes: SessionNotes;
	/** The share of the dossier's budget that the numbered notes may use, in tokens. */
	readonly listBudget: number;
	/** Returns those of `notes` that fit `listBudget`. */
	selectNotes(notes: readonly NumberedNote[]): readonly NumberedNote[];
}

/** Returns the session's numbered notes with the changes that `notes` state. */
export function applyNotes({ sessionNotes, roles, redactor }: NotesSource, ...allNotes: Notes[]): NumberedNotes {
	const numberedNotes = new NumberedNotes(sessionNotes.notes.toStored());
	for (const { sections } of allNotes) {
		// Redacted first, because a secret that spans two entries could not be detected afterwards.
		const getSection = createSectionReader(sections, roles);
		numberedNotes.applySections((list) => redactor.redactText(getSection(list)), {
			hop: sessionNotes.hop,
			at: Date.now(),
		});
	}
	return numberedNotes;
}

/**
 * Returns the visible turns that the writer of `notes` did not see. Returns undefined if the notes belong to another
 * branch, or if the user has since edited a numbered note, which they could undo.
 */
export function findTurnsSinceNotes(turns: readonly Turn[], { covers }: Notes): Turn[] | undefined {
	const newerTurns = turns.slice(turns.findLastIndex(({ id }) => id === covers) + 1);
	return newerTurns.some(({ type }) => type === "noteEdit") ? undefined : findTurnsAfter(turns, covers);
}

/** The amount of work for which a template's word limits are meant. */
const FULL_SESSION_TOKENS = 100_000;
const MIN_LIST_SCALE = 0.2;

function estimateTurnTokens(turn: Turn): number {
	const texts = turn.type === "reply" ? collectStrings(turn.calls.map(({ args }) => args)) : [];
	return sumBy([...texts, ("text" in turn && turn.text) || ""], estimateTextTokens);
}

/**
 * Lowers the word limits of the lists in proportion to the size of `newTurns`, but not below `freeTokens`. Otherwise a
 * few minutes of work would displace as many older entries as a full session does.
 */
function scaleListQuestions(
	{ getQuestions, roles }: NotesSource,
	newTurns: readonly Turn[],
	freeTokens: number,
): readonly NoteQuestion[] {
	const listQuestions = getQuestions().filter(({ title }) => isListRole(getNoteRole(title, roles)));
	const freeShare = freeTokens / sumBy(listQuestions, ({ maxWords }) => maxWords * NOTES_BUDGET.tokensPerWord);
	if (!(freeShare < 1)) return getQuestions();
	const scale = Math.max(MIN_LIST_SCALE, freeShare, sumBy(newTurns, estimateTurnTokens) / FULL_SESSION_TOKENS);
	const scaleWords = (maxWords: number): number =>
		Math.min(maxWords, Math.max(NOTES_BUDGET.minWords, Math.round(maxWords * scale)));
	return getQuestions().map((question) =>
		listQuestions.includes(question) ? { ...question, maxWords: scaleWords(question.maxWords) } : question,
	);
}

/** Matches the answer for a section that needs no change. The request asks for "=", which suits any language. */
const UNCHANGED_PATTERN = /^\W*(?:=|unchanged)\W*$/i;

/** Returns the notes that one writer would have written in place of `earlierNotes` and then `changes`. */
function mergeNotes(source: NotesSource, earlierNotes: Notes, changes: Notes): Notes {
	const [oldNotes, newNotes] = [source.sessionNotes.notes, applyNotes(source, earlierNotes, changes)];
	const changedEntries = [
		...oldNotes.entries.flatMap(({ id }) => (newNotes.get(id) ? [] : { id, text: "gone" })),
		...newNotes.entries.filter(({ id, text }) => oldNotes.get(id)?.text !== text),
	];
	const sections = new Map<string, string>();
	for (const [title, text] of changes.sections) {
		// A permission must be quoted again, because the newer turns may have used or withdrawn it.
		const earlierText = getNoteRole(title) ? "" : earlierNotes.sections.get(title);
		sections.set(title, UNCHANGED_PATTERN.test(text) ? (earlierText ?? "") : text);
	}
	const ruleTexts = [earlierNotes.sections, sections].flatMap((texts) => texts.get(ROLE_TITLES.rules) ?? []);
	sections.set(ROLE_TITLES.rules, ruleTexts.filter((text) => !isEmptyNote(text)).join("\n\n"));
	for (const list of LIST_ROLES)
		sections.set(ROLE_TITLES[list], filterNoteList(changedEntries, list).map(formatNoteLine).join("\n"));
	return { ...changes, sections };
}

/** Creates the request for notes. If `earlierNotes` can be brought up to date, it asks only for what has changed. */
export function createNotesRequest(source: NotesSource, earlierNotes?: Notes): NotesRequest {
	const { turns, redactor, listBudget } = source;
	const turnsSinceNotes = earlierNotes && findTurnsSinceNotes(turns, earlierNotes);
	const createRequest = (numberedNotes: NumberedNotes, newTurns: readonly Turn[], freeTokens: number): NotesRequest => {
		const questions = scaleListQuestions(source, newTurns, freeTokens);
		const shownNotes = source.selectNotes(redactNumberedNotes(numberedNotes, redactor.redactText).entries);
		return { ...source, getQuestions: () => questions, getNumberedNotes: () => shownNotes, complete: (notes) => notes };
	};
	if (!turnsSinceNotes) {
		const { notes } = source.sessionNotes;
		const dossierIndex = turns.findLastIndex(getStoredRecord);
		const newTurns = turns.slice(dossierIndex + 1).filter((turn) => turn.type !== "prompt" || turn.from !== "dossier");
		// One writer may use half of the room that is left.
		return createRequest(
			notes,
			newTurns,
			notes.entries.length > 0
				? (listBudget - estimateListTokens(notes.entries, formatNoteLine)) / 2
				: Number.POSITIVE_INFINITY,
		);
	}
	const otherSections = [...earlierNotes.sections].filter(([title]) => !isListRole(getNoteRole(title, source.roles)));
	return {
		...createRequest(applyNotes(source, earlierNotes), turnsSinceNotes, 0),
		unnotedMessages: [],
		update: { sections: new Map(otherSections), turnIds: new Set(turnsSinceNotes.map(({ id }) => id)) },
		complete: (changes) => mergeNotes(source, earlierNotes, changes),
	};
}
