// Composes the final dossier from a draft's record and the notes.

import type { Notes } from "../notes/request.ts";
import type { NumberedNotes } from "../record/numbered-notes.ts";
import { isEmptyNote, verifyPermissions, verifyRules } from "../record/rules.ts";
import { redactMessage } from "../record/user-messages.ts";
import type { RedactedText } from "../redaction/redactor.ts";
import type { Template } from "../templates/compiler.ts";
import { getNoteRole, ROLE_TITLES } from "../templates/roles.ts";
import type { TemplateData } from "../templates/variables.ts";
import type { Omissions, RecordedMessage, RecordedNotes, StoredRecord } from "../transcript/record-format.ts";
import type { TranscriptImage, Turn } from "../transcript/types.ts";
import { normalizeHeading } from "../utils/markdown.ts";
import { collectNumberedNotes, redactNumberedNotes } from "./collect-notes.ts";
import { type Audience, type Dossier, filterForAudience, type NotesFreshness, PI_LOOKUP_HINT } from "./dossier.ts";
import {
	buildEarlierNotesData,
	countReplies,
	findNewestNotes,
	NEXT_STEP_TITLE,
	prepareNotesForStorage,
} from "./earlier-notes.ts";
import { applyNotes, findTurnsSinceNotes, type NotesSource } from "./notes-request.ts";
import { listOmissions } from "./omissions.ts";
import { describeOversizedRules } from "./quote-sections.ts";
import type { RecentWork } from "./recent-work.ts";
import { renderDossier } from "./render.ts";
import { type DossierSummary, summarizeDossier } from "./summary.ts";
import { listDecoratedTexts } from "./template-data.ts";

/** A dossier as it is delivered. It is stored in journals, so its property names are part of the stored format. */
export interface RenderedDossier extends DossierSummary {
	readonly text: RedactedText;
	/** The images of the current request, which are sent with `text`. */
	readonly images?: readonly TranscriptImage[];
	/** The record that the new session stores. */
	readonly carried: StoredRecord;
	/** True if the new session starts working without waiting for a prompt. */
	readonly starts: boolean;
	/** See `listDecoratedTexts`. */
	readonly decoratedTexts: readonly string[];
	/** Undefined in a journal from before release 0.3.0. */
	readonly omissions?: Omissions;
	/** What the user must be told about the dossier. */
	readonly warnings?: readonly string[];
}

/** Everything in a dossier that does not depend on the notes. */
interface DraftContent extends Pick<Dossier, "goal" | "origin" | "notices"> {
	readonly source: NotesSource;
	readonly template: Template;
	readonly audience: Audience;
	readonly budget: number;
	readonly images: readonly TranscriptImage[];
	readonly isWorking: boolean;
	readonly data: TemplateData;
	readonly recentWork: RecentWork;
	readonly storedRecord: StoredRecord;
	/** The user's messages, neither truncated nor redacted. */
	readonly fullMessages: readonly RecordedMessage[];
}

/** What the notes contribute to a dossier. */
interface NotesContent {
	/** Rendered into the template. */
	readonly sections: Iterable<[title: string, text: string]>;
	/** The writer's Allowed section, if it is too old to be rendered. */
	readonly lapsedPermissions?: string;
	readonly freshness: NotesFreshness;
	readonly storedNotes: RecordedNotes | undefined;
	readonly numberedNotes: NumberedNotes;
	readonly missingTitles?: readonly string[];
	/** The number of the last message that a writer has seen. */
	readonly notedCount: number | undefined;
	readonly dataOverrides: Partial<TemplateData>;
}

/** The maximum fraction of the budget for the steps after cached notes. The record needs the rest. */
const MAX_WORK_SINCE_NOTES_SHARE = 0.5;

const collectIds = (turns: readonly Turn[]): Set<string> => new Set(turns.map(({ id }) => id));

/** Renders one draft, with current notes, older notes or none. */
export class DossierComposer {
	readonly #content: DraftContent;

	constructor(content: DraftContent) {
		this.#content = content;
	}

	/** Renders the dossier. Without `notes`, it includes the newest existing notes, labelled with their age. */
	finish(notes?: Notes): RenderedDossier {
		if (notes) return this.#compose(this.#readNotes(notes, []));
		const { source, goal, storedRecord } = this.#content;
		const newestNotes = findNewestNotes(source.turns);
		const storedNotes =
			newestNotes && prepareNotesForStorage(newestNotes.notes, newestNotes.id, source.redactor.redactText);
		const earlierNotes =
			newestNotes && storedNotes && buildEarlierNotesData(storedNotes, newestNotes.id, goal !== undefined);
		return this.#compose({
			// Notes that no handoff has used yet may quote rules that are not pinned.
			sections: Object.entries(newestNotes?.notes.sections ?? {}).filter(([title]) => getNoteRole(title) === "rules"),
			freshness: earlierNotes ? "earlier" : "none",
			storedNotes,
			numberedNotes: (newestNotes ? collectNumberedNotes(source.turns, { includeCached: true }) : source.sessionNotes)
				.notes,
			notedCount: storedRecord.notedPlaces,
			dataOverrides: { earlierNotes },
		});
	}

	/**
	 * Renders the dossier with notes that were written ahead of the handoff. Returns undefined if they belong to another
	 * branch, if the user has written since, which may have changed the plan, or if the steps since then do not fit in
	 * full. With `truncateOutputs`, long tool calls and results may be truncated to fit.
	 */
	finishWithCachedNotes(notes: Notes, { truncateOutputs = false } = {}): RenderedDossier | undefined {
		const { source, template, budget, recentWork } = this.#content;
		const newerTurns = findTurnsSinceNotes(source.turns, notes);
		if (newerTurns?.length === 0) return this.finish(notes);
		if (!newerTurns || !template.blocks.has("recentWork")) return undefined;
		if (this.#countMessages(newerTurns) > 0) return undefined;
		const steps = recentWork.selectAllSteps(
			collectIds(newerTurns),
			budget * MAX_WORK_SINCE_NOTES_SHARE,
			truncateOutputs,
		);
		if (!steps) return undefined;
		return this.#compose({
			...this.#readNotes(notes, newerTurns),
			// Permissions are dropped, because the newer turns may have used them.
			sections: [...notes.sections].filter(([title]) => getNoteRole(title) !== "permissions"),
			lapsedPermissions: notes.sections.get(ROLE_TITLES.permissions),
			freshness: "stale",
			dataOverrides: { hasNotes: true, recentWork: steps },
		});
	}

	/**
	 * Renders a dossier that `keptTurns` follow in the context, and that does not repeat them. They must include every
	 * turn that is newer than `notes`. The stored record covers them too.
	 */
	finishBeforeTurns(notes: Notes, keptTurns: readonly Turn[]): RenderedDossier {
		const { source, data } = this.#content;
		const keptIds = collectIds(keptTurns);
		// An answer stays, because the plan that it approves is shown with it.
		const userWords = data.userWords.filter(
			({ id, proposal }) => !keptIds.has(id) || (proposal && !keptIds.has(proposal.id)),
		);
		const newerTurns = findTurnsSinceNotes(source.turns, notes) ?? [];
		const sections = new Map(notes.sections);
		if (this.#countMessages(newerTurns) > 0) sections.delete(NEXT_STEP_TITLE);
		return this.#compose({
			...this.#readNotes({ ...notes, sections }, newerTurns),
			freshness: "continued",
			dataOverrides: {
				hasNotes: true,
				userWords,
				messageCount: data.messageCount - (data.userWords.length - userWords.length),
				outcomes: data.outcomes.filter(({ id }) => !keptIds.has(id)),
				lastReply: undefined,
			},
		});
	}

	/** Counts the user's messages in `turns`. */
	#countMessages(turns: readonly Turn[]): number {
		const turnIds = collectIds(turns);
		return this.#content.fullMessages.filter(({ id }) => turnIds.has(id)).length;
	}

	/** `newerTurns` are the turns that the writer of `notes` did not see. */
	#readNotes(notes: Notes, newerTurns: readonly Turn[]): NotesContent {
		const { source, storedRecord } = this.#content;
		const { sections, missingTitles } = notes;
		const recordedNotes = {
			sections: Object.fromEntries(sections),
			at: Date.now(),
			turnsSince: countReplies(newerTurns),
		};
		return {
			sections,
			missingTitles,
			freshness: "current",
			storedNotes: prepareNotesForStorage(recordedNotes, "", source.redactor.redactText),
			numberedNotes: applyNotes(source, notes),
			notedCount: missingTitles?.length
				? storedRecord.notedPlaces
				: storedRecord.places - this.#countMessages(newerTurns),
			dataOverrides: { hasNotes: true },
		};
	}

	#compose(content: NotesContent): RenderedDossier {
		const { source, template, audience, budget, goal, origin, data, recentWork, storedRecord, fullMessages } =
			this.#content;
		const { sections, freshness, missingTitles = [], lapsedPermissions = "" } = content;
		const redact = source.redactor.redactText;
		const notesByKey = new Map(
			Array.from(sections, ([title, text]) => [normalizeHeading(title), isEmptyNote(text) ? "" : redact(text)]),
		);
		const getNote = (title: string): string => notesByKey.get(normalizeHeading(title)) ?? "";
		const [ruleQuotes, permissionQuotes] = [getNote(ROLE_TITLES.rules), getNote(ROLE_TITLES.permissions)];
		// Quotes are verified against untruncated messages, because truncation could remove a negation such as "never".
		const userMessages =
			ruleQuotes || permissionQuotes || lapsedPermissions
				? fullMessages.map((message) => redactMessage(message, redact))
				: [];
		const rules = verifyRules(ruleQuotes, { ...storedRecord, words: userMessages });
		const { entries, lastNumbers } = redactNumberedNotes(content.numberedNotes, redact);
		const missingNotices =
			missingTitles.length > 0 ? [`The model wrote no ${missingTitles.join(", ")}, so the notes are incomplete.`] : [];
		const notices = [...this.#content.notices, ...missingNotices];
		const dossier: Dossier = {
			goal,
			notices,
			origin,
			lookupHint: PI_LOOKUP_HINT,
			rules,
			permissions: verifyPermissions(permissionQuotes, userMessages),
			notes: new Map([...notesByKey].filter(([key]) => !getNoteRole(key))),
			freshness: freshness === "none" && entries.length > 0 ? "earlier" : freshness,
			record: { ...data, rules: rules.pinned, numberedNotes: entries, ...content.dataOverrides },
		};
		const { text: unredactedText, data: fittedData } = renderDossier(dossier, audience, {
			template,
			budget,
			recentWork,
		});
		const text = source.redactor.redactDocument(unredactedText);
		const earlierPermissions = [
			...(storedRecord.permissions ?? []),
			...verifyPermissions(lapsedPermissions, userMessages).allowed,
		];
		const shownNotes = new Set(fittedData.numberedNotes);
		const nextRecord: StoredRecord = {
			...storedRecord,
			rules: rules.pinned,
			permissions: filterForAudience(dossier, audience).permissions.allowed.map(({ text, after }) => ({ text, after })),
			notes: content.storedNotes,
			numbered: {
				entries: entries.map((note) => (shownNotes.has(note) ? note : { ...note, omitted: true })),
				lastNumbers,
			},
			notedPlaces: content.notedCount,
		};
		return {
			text,
			images: this.#content.images,
			carried: nextRecord,
			starts: this.#content.isWorking || goal?.by === "user",
			decoratedTexts: listDecoratedTexts(fittedData),
			omissions: listOmissions(dossier, { text, data: fittedData }, earlierPermissions),
			warnings: [...notices, ...describeOversizedRules(text, rules, budget)],
			...summarizeDossier({ goal: source.focus, getNote }, nextRecord),
		};
	}
}
