// Tracks the text that the user deleted in a dossier editor, and removes it from turns and outputs. The order of the
// entries decides which turns precede a deletion.

import { mapTexts } from "../transcript/map-texts.ts";
import type { StoredDeletion } from "../transcript/record-format.ts";
import { getStoredRecord, getTypedText, type Turn } from "../transcript/types.ts";
import { collectStrings } from "../utils/text.ts";
import { PhraseSet } from "./phrases.ts";

export const DELETION_MARKER = "[deleted]";

/** Returns the deletions that `turn` stores: its own, or those in its record. */
export function getTurnDeletions(turn: Turn): readonly StoredDeletion[] {
	return turn.type === "deletion" ? [turn.deletion] : (getStoredRecord(turn)?.struck ?? []);
}

/** The newest deletion of one phrase. */
interface PhraseState {
	readonly deletion: StoredDeletion;
	/** The position of the turn that stores `deletion`. Infinity if it was made in another session. */
	readonly position: number;
	/** See `StoredDeletion.hidden`. */
	readonly isHidden: boolean;
	/** See `StoredDeletion.restored`. */
	isRestored: boolean;
}

/** The deletions of a chain of sessions. */
export class DeletedText {
	readonly #phrases = new PhraseSet();
	readonly #statesByFingerprint = new Map<string, PhraseState>();
	readonly #deletionsById = new Map<number, { deletion: StoredDeletion; position: number }>();
	/** The position of each added turn in the whole chain, by id. A fork's copy of a turn has the original's position. */
	readonly #positionsByTurnId = new Map<string, number>();
	/** The turns that are not yet in `#positionsByTurnId`, which is not needed as long as there is no deletion. */
	#unindexedTurns: readonly Turn[] = [];

	get deletionCount(): number {
		return this.#deletionsById.size;
	}

	/**
	 * Adds all turns of one session, which follows the sessions that were added before. Only a turn that follows a
	 * deletion in its own session can restore it, because the order of turns in two forks is unknown.
	 */
	addSession(turns: readonly Turn[]): void {
		this.#indexTurns();
		this.#unindexedTurns = turns;
		const precedingIds = new Set<number>();
		for (const turn of turns) {
			for (const deletion of getTurnDeletions(turn)) {
				this.addDeletion(deletion, this.#getPosition(turn));
				precedingIds.add(deletion.at);
			}
			if (precedingIds.size === 0) continue;
			const isPreceding = ({ deletion }: PhraseState): boolean => precedingIds.has(deletion.at);
			const typedText = getTypedText(turn);
			if (typedText) this.#restorePhrases(typedText, isPreceding);
			for (const text of turn.type === "reply" ? turn.calls.flatMap(({ args }) => collectStrings(args)) : [])
				this.#restorePhrases(text, (state) => isPreceding(state) && !state.isHidden);
		}
	}

	/** Without `position`, the deletion counts as newer than every turn. */
	addDeletion(deletion: StoredDeletion, position = Number.POSITIVE_INFINITY): void {
		const knownPosition = this.#deletionsById.get(deletion.at)?.position;
		if (knownPosition === undefined || position < knownPosition) {
			this.#deletionsById.set(deletion.at, { deletion, position });
			const hiddenPhrases = new Set(deletion.hidden);
			for (const fingerprint of deletion.phrases) {
				const previousState = this.#statesByFingerprint.get(fingerprint);
				const isHidden =
					hiddenPhrases.has(fingerprint) || (previousState?.isHidden === true && !previousState.isRestored);
				this.#statesByFingerprint.set(fingerprint, { deletion, position, isHidden, isRestored: false });
				this.#phrases.add(fingerprint);
			}
		}
		for (const fingerprint of deletion.restored ?? []) {
			const state = this.#statesByFingerprint.get(fingerprint);
			if (state?.deletion.at === deletion.at) state.isRestored = true;
		}
	}

	/** Restores the deleted phrases in `text`, which the user has just typed. */
	addUserText(text: string): void {
		this.#restorePhrases(text, () => true);
	}

	/** Returns all deletions with their current `restored` lists, for the next record. */
	getDeletions(): StoredDeletion[] {
		return Array.from(this.#deletionsById.values(), ({ deletion }) => {
			const restored = deletion.phrases.filter((fingerprint) => this.#statesByFingerprint.get(fingerprint)?.isRestored);
			return restored.length > 0 ? { ...deletion, restored } : deletion;
		});
	}

	/** Removes each phrase from the turns that precede its deletion. A turn that was never added counts as earlier. */
	filterTurns(turns: readonly Turn[]): readonly Turn[] {
		if (this.deletionCount === 0) return turns;
		const copies = new Map<unknown, unknown>();
		// A shell result has the same text twice.
		const filteredTexts = new Map<string, string>();
		return turns.map((turn) => {
			const position = this.#getPosition(turn);
			const isDeletedLater = (fingerprint: string): boolean => position < this.#getState(fingerprint).position;
			const filterText = (text: string): string => this.#phrases.replaceMatches(text, DELETION_MARKER, isDeletedLater);
			filteredTexts.clear();
			return mapTexts(turn, (text) => filteredTexts.getOrInsertComputed(text, filterText), copies);
		});
	}

	/** Removes every phrase that has not been restored. */
	filterText(text: string): string {
		return this.#phrases.replaceMatches(
			text,
			DELETION_MARKER,
			(fingerprint) => !this.#getState(fingerprint).isRestored,
		);
	}

	#indexTurns(): void {
		for (const { id } of this.#unindexedTurns) this.#positionsByTurnId.getOrInsert(id, this.#positionsByTurnId.size);
		this.#unindexedTurns = [];
	}

	/** Returns -1 for a turn that was never added. */
	#getPosition({ id }: Turn): number {
		this.#indexTurns();
		return this.#positionsByTurnId.get(id) ?? -1;
	}

	#getState(fingerprint: string): PhraseState {
		return this.#statesByFingerprint.get(fingerprint) as PhraseState;
	}

	#restorePhrases(text: string, shouldRestore: (state: PhraseState) => boolean): void {
		for (const { fingerprint } of this.#phrases.findMatches(text)) {
			const state = this.#getState(fingerprint);
			if (shouldRestore(state)) state.isRestored = true;
		}
	}
}
