// The numbered notes: three lists that code stores and passes on, so that a writer states only what has changed.

import { LIST_ROLES, type ListRole } from "../templates/roles.ts";
import type { NoteChange, NumberedNote, StoredNumberedNotes } from "../transcript/record-format.ts";
import type { TodoItem } from "../transcript/types.ts";
import { collapseWhitespace, getTextKey, getWordKeys, takeHead } from "../utils/text.ts";
import { type NoteLine, parseNoteLines } from "./note-lines.ts";

/** Beyond this, the entries that changed longest ago leave the record. The history still has them. */
export const MAX_NOTE_COUNT = 1000;
/** In characters. A longer text becomes several entries. */
export const MAX_NOTE_LENGTH = 4000;

const MAX_STATUS_WORDS = 2;
const ID_LETTERS = { decisions: "D", findings: "F", plan: "P" } as const;

/** Returns the list that the entry `id` belongs to. */
export const getNoteList = (id: string): ListRole =>
	LIST_ROLES.find((list) => id.startsWith(ID_LETTERS[list])) ?? "findings";

const getNoteNumber = ({ id }: Pick<NumberedNote, "id">): number => Number(id.slice(1));

/** Returns the entries of `list` in the order of their ids. */
export function filterNoteList<Note extends Pick<NumberedNote, "id">>(notes: readonly Note[], list: ListRole): Note[] {
	return notes.filter(({ id }) => getNoteList(id) === list).sort((a, b) => getNoteNumber(a) - getNoteNumber(b));
}

/** Formats an entry as a list item. Its further lines are indented, so `parseNoteLines` reads it back as one entry. */
export function formatNoteLine({ id, text }: Pick<NumberedNote, "id" | "text">): string {
	return `- ${id}: ${text.replace(/\n(?=.)/g, "\n  ")}`;
}

/** When and by whom an entry is changed. */
export type NoteStamp = Pick<NumberedNote, "hop" | "at" | "byUser">;

/** The mutable state of the three lists. */
export class NumberedNotes {
	/** In the order of their last change. */
	readonly #notesById: Map<string, NumberedNote>;
	readonly #lastNumbers: Record<ListRole, number>;
	/** Built on first use, because most records are only passed on. */
	#idsByTextKey: Map<string, string> | undefined;

	constructor(stored?: StoredNumberedNotes) {
		this.#notesById = new Map(stored?.entries.map((note) => [note.id, note]));
		this.#lastNumbers = { decisions: 0, findings: 0, plan: 0, ...stored?.lastNumbers };
	}

	/** The entries, in the order of their last change. */
	get entries(): NumberedNote[] {
		return [...this.#notesById.values()];
	}

	get(id: string): NumberedNote | undefined {
		return this.#notesById.get(id);
	}

	findByText(text: string): NumberedNote | undefined {
		this.#idsByTextKey ??= new Map(this.entries.map((note) => [getTextKey(note.text), note.id]));
		const note = this.get(this.#idsByTextKey.get(getTextKey(text)) ?? "");
		return note && getTextKey(note.text) === getTextKey(text) ? note : undefined;
	}

	/** Returns true if `id` has been assigned, even if its entry is retired. */
	isAssigned(id: string): boolean {
		return getNoteNumber({ id }) <= this.#lastNumbers[getNoteList(id)];
	}

	getNextId(list: ListRole): string {
		return `${ID_LETTERS[list]}${this.#lastNumbers[list] + 1}`;
	}

	/** Creates or replaces the entry `id`. Text beyond `MAX_NOTE_LENGTH` becomes further entries. */
	set(id: string, text: string, stamp: NoteStamp): void {
		const list = getNoteList(id);
		for (let [nextId, remainingText] = [id, text]; remainingText; nextId = this.getNextId(list)) {
			const head = takeHead(remainingText, MAX_NOTE_LENGTH);
			const part = head === remainingText ? head : head.replace(/(?<=\S)\s\S{0,100}$/, "");
			this.#notesById.delete(nextId);
			this.#notesById.set(nextId, { id: nextId, text: part, ...stamp });
			this.#idsByTextKey?.set(getTextKey(part), nextId);
			this.#lastNumbers[list] = Math.max(this.#lastNumbers[list], getNoteNumber({ id: nextId }));
			remainingText = remainingText.slice(part.length).trimStart();
		}
	}

	/** Adds an entry with the next id, unless `list` has the same text. */
	add(list: ListRole, text: string, stamp: NoteStamp): void {
		const duplicate = this.findByText(text);
		if (!duplicate || getNoteList(duplicate.id) !== list) this.set(this.getNextId(list), text, stamp);
	}

	retire(id: string): void {
		this.#notesById.delete(id);
	}

	/** Applies the `lines` of the section for `list`. A line's id counts even if it belongs to another list. */
	applyLines(list: ListRole, lines: readonly NoteLine[], stamp: NoteStamp): void {
		const isRenumbered = this.#isRenumbered(lines);
		// A writer may number its new entries itself, so an id refers only to an entry that it could have seen.
		const knownIds = new Set(lines.flatMap(({ id }) => (id && this.get(id) ? id : [])));
		for (const line of lines) {
			const note = line.id && knownIds.has(line.id) && !isRenumbered ? this.get(line.id) : undefined;
			if (line.type === "retire") this.retire(note?.id ?? "");
			else if (!note) this.add(list, line.text, stamp);
			else if (line.type === "remark") this.set(note.id, `${note.text} (${line.text})`, stamp);
			else if (line.text !== note.text) this.set(note.id, line.text, stamp);
		}
	}

	/** Applies a writer's sections. `getSection` returns the text for a list, or "" if there is none. */
	applySections(getSection: (list: ListRole) => string, stamp: NoteStamp): void {
		for (const list of LIST_ROLES) {
			const lines = parseNoteLines(getSection(list));
			this.applyLines(
				list,
				this.#isRenumbered(lines) ? lines : lines.map((line) => this.#convertStatusToRemark(line)),
				stamp,
			);
		}
	}

	/** Applies a change that was made in another branch of the chain, where the same id may be another entry. */
	applyChange({ list, before, text }: NoteChange, stamp: NoteStamp): void {
		const note = before === undefined ? undefined : this.findByText(before);
		if (text === undefined) this.retire(note?.id ?? "");
		else if (note) this.set(note.id, text, stamp);
		else this.add(list, text, stamp);
	}

	/** Applies to the Plan what changed in an agent's todo list from `earlierItems` to `items`. */
	applyTodos(earlierItems: readonly TodoItem[], items: readonly TodoItem[], stamp: NoteStamp): void {
		const collectOpenTexts = (list: readonly TodoItem[]): Set<string> =>
			new Set(list.flatMap(({ text, isOpen }) => (isOpen ? text : [])));
		const [earlierTexts, openTexts] = [collectOpenTexts(earlierItems), collectOpenTexts(items)];
		// A completed item also retires a step that it was copied from.
		for (const text of earlierTexts.union(new Set(items.map((item) => item.text))).difference(openTexts)) {
			const id = this.findByText(text)?.id;
			if (id && getNoteList(id) === "plan") this.retire(id);
		}
		for (const text of openTexts.difference(earlierTexts)) this.add("plan", collapseWhitespace(text), stamp);
	}

	/** Returns the changes that lead from `earlier` to these lists. */
	listChangesSince(earlier: NumberedNotes): NoteChange[] {
		const ids = new Set([...earlier.entries, ...this.entries].map(({ id }) => id));
		return Array.from(ids, (id) => ({
			list: getNoteList(id),
			before: earlier.get(id)?.text,
			text: this.get(id)?.text,
		})).filter(({ before, text }) => before !== text);
	}

	/** Returns at most `MAX_NOTE_COUNT` entries for a record. Open steps are the last to be dropped. */
	toStored(): StoredNumberedNotes {
		const { entries } = this;
		const isStep = ({ id }: NumberedNote): number => Number(getNoteList(id) === "plan");
		const dropped = new Set(entries.toSorted((a, b) => isStep(a) - isStep(b)).slice(0, -MAX_NOTE_COUNT));
		return { entries: entries.filter((note) => !dropped.has(note)), lastNumbers: { ...this.#lastNumbers } };
	}

	/** A few words that share none with their step, such as "in progress", are its status and must not replace it. */
	#convertStatusToRemark(line: NoteLine): NoteLine {
		const note = line.id && getNoteList(line.id) === "plan" ? this.get(line.id) : undefined;
		if (line.type !== "text" || !note) return line;
		const words = new Set(getWordKeys(line.text));
		const isStatus = words.size <= MAX_STATUS_WORDS && words.isDisjointFrom(new Set(getWordKeys(note.text)));
		return isStatus ? { type: "remark", id: note.id, text: line.text } : line;
	}

	/**
	 * Returns true if the writer numbered a list of new entries from 1. Read as replacements, they would overwrite
	 * unrelated entries.
	 */
	#isRenumbered(lines: readonly NoteLine[]): boolean {
		const isUnrelated = (line: NoteLine, index: number): boolean => {
			if (line.type !== "text" || !line.id || getNoteNumber({ id: line.id }) !== index + 1) return false;
			const oldWords = new Set(getWordKeys(this.get(line.id)?.text ?? ""));
			const words = getWordKeys(line.text);
			return words.filter((word) => oldWords.has(word)).length * 3 < words.length;
		};
		return lines.length >= 3 && lines.every(isUnrelated);
	}
}
