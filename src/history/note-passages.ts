// Makes the numbered notes searchable: those that hold, and the earlier versions in the records of the chain.

import { collectNumberedNotes } from "../dossier/collect-notes.ts";
import { MAX_NOTE_COUNT } from "../record/numbered-notes.ts";
import type { NumberedNote } from "../transcript/record-format.ts";
import { getStoredRecord, type Turn } from "../transcript/types.ts";
import type { Passage } from "./passages.ts";

/**
 * Returns a passage for each version of each note. `branch` is the current session's, and `earlierTurns` are those of
 * the sessions before it. A version that no longer holds has an id such as `F3-hop2`.
 */
export function extractNotePassages(branch: readonly Turn[], earlierTurns: readonly Turn[]): Passage[] {
	const { notes } = collectNumberedNotes(branch);
	const records = [...earlierTurns, ...branch].flatMap((turn) => getStoredRecord(turn)?.numbered ?? []);
	const isFull = records.some(({ entries }) => entries.length >= MAX_NOTE_COUNT);
	const versions = new Map<string, NumberedNote>();
	for (const note of records.flatMap(({ entries }) => entries))
		if (!notes.findByText(note.text)) versions.set(`${note.id}-hop${note.hop}`, note);
	const entryId = branch.at(-1)?.id ?? "";
	const createPassage = (id: string, { text, at, byUser, hop }: NumberedNote, status: string): Passage => ({
		id,
		entryId,
		timestamp: at,
		kind: status ? "copy" : "reply",
		speaker: `numbered note ${byUser ? "by the user" : "by a model"}, from hop ${hop}${status}`,
		text,
	});
	const describeStatus = ({ id }: NumberedNote): string => {
		if (notes.get(id)) return `, replaced: ${id} holds now`;
		return isFull ? ", retired or too old to be kept" : ", retired: it no longer holds";
	};
	return [
		...Array.from(versions, ([id, note]) => createPassage(id, note, describeStatus(note))),
		...notes.entries.map((note) => createPassage(note.id, note, "")),
	];
}
