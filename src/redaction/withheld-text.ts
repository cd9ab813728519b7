// Determines which text another extension kept from the model, and removes that text from turns.

import { mapTexts } from "../transcript/map-texts.ts";
import { type ToolCall, type ToolOutcome, type Turn, WITHHELD_MARKER } from "../transcript/types.ts";
import { getWordKeys, sumBy } from "../utils/text.ts";
import { fingerprintPhrases, PhraseSet } from "./phrases.ts";

function collectLines(texts: readonly string[]): Set<string> {
	return new Set(texts.values().flatMap((text) => text.split("\n")));
}

/** Splits `items` at those that `isKept` accepts, and returns the runs between them. */
function findRemovedRuns<Item>(items: readonly Item[], isKept: (item: Item) => boolean): Item[][] {
	const runs: Item[][] = [[]];
	for (const item of items) {
		if (isKept(item)) runs.push([]);
		else runs.at(-1)?.push(item);
	}
	return runs.filter((run) => run.length > 0);
}

/** Compares a request before and after other extensions' hooks. It relies on the texts alone, in any format. */
export class RequestDiff {
	/** The lines that are not in the request after the hooks. */
	readonly #changedLines: ReadonlySet<string>;
	/** The words of the lines that the hooks added or rewrote. */
	readonly #addedWords: ReadonlySet<string>;

	constructor(originalTexts: readonly string[], sentTexts: readonly string[]) {
		const [originalSet, sentSet] = [new Set(originalTexts), new Set(sentTexts)];
		const changedTexts = [...originalSet.difference(sentSet)];
		const hasChanges = changedTexts.length > 0;
		const originalLines = collectLines(hasChanges ? originalTexts : []);
		const sentLines = collectLines(hasChanges ? sentTexts : []);
		this.#changedLines = collectLines(changedTexts).difference(sentLines);
		this.#addedWords = new Set([...sentLines.difference(originalLines)].flatMap(getWordKeys));
	}

	get isEmpty(): boolean {
		return this.#changedLines.size === 0;
	}

	/**
	 * Returns the fingerprints of the phrases that were removed from one message's `texts`, or true if most of the
	 * message was. With `keepsRest`, it returns true only if all of it was. Returns undefined if the message was sent.
	 */
	findWithheldText(texts: readonly string[], keepsRest: boolean): Turn["withheld"] {
		if (!texts.some((text) => text.split("\n").some((line) => this.#changedLines.has(line)))) return undefined;
		const words = texts.map((text) => text.split("\n").flatMap((line) => this.#classifyWords(line)));
		const runs = words.flatMap((textWords) => findRemovedRuns(textWords, ({ isSent }) => isSent));
		if (runs.length === 0) return undefined;
		const removedShare = sumBy(runs, ({ length }) => length) / sumBy(words, ({ length }) => length);
		if (keepsRest ? removedShare === 1 : removedShare > 0.5) return true;
		return fingerprintPhrases(runs.map((run) => run.map(({ key }) => key).join(" ")));
	}

	/** A line that lost most of its words counts as removed, because the others may be in the request by chance. */
	#classifyWords(line: string): { key: string; isSent: boolean }[] {
		const isChanged = this.#changedLines.has(line);
		const words = getWordKeys(line).map((key) => ({ key, isSent: !isChanged || this.#addedWords.has(key) }));
		const isRemoved = words.filter(({ isSent }) => isSent).length * 2 < words.length;
		return isRemoved ? words.map(({ key }) => ({ key, isSent: false })) : words;
	}
}

function removeArguments(call: ToolCall): ToolCall {
	const { action } = call;
	if (action.kind === "shell") return { ...call, args: {}, action: { ...action, command: WITHHELD_MARKER } };
	return { ...call, args: {}, action: "paths" in action ? { ...action, paths: [] } : action };
}

function removeOutput<Outcome extends ToolOutcome>(outcome: Outcome): Outcome {
	const replaceText = (text: string): string => (text.trim() ? WITHHELD_MARKER : text);
	const shell = outcome.shell && { ...outcome.shell, output: replaceText(outcome.shell.output) };
	return { ...outcome, text: replaceText(outcome.text), shell };
}

/** Replaces all content of `turn` with a marker, and keeps its status. */
function removeContent(turn: Turn): Turn {
	switch (turn.type) {
		case "prompt":
			return { ...turn, text: WITHHELD_MARKER, rawText: undefined, typedText: undefined, skill: undefined, images: [] };
		case "reply":
			return { ...turn, text: turn.text && WITHHELD_MARKER, calls: turn.calls.map(removeArguments) };
		case "result": {
			const nested = turn.nested.map(({ call, outcome }) => ({ call, outcome: outcome && removeOutput(outcome) }));
			return { ...removeOutput(turn), images: [], nested };
		}
		case "userCommand":
			return { ...turn, command: WITHHELD_MARKER, output: "" };
		case "notice":
			return { ...turn, text: WITHHELD_MARKER, images: [] };
		case "summary":
			return { ...turn, text: WITHHELD_MARKER };
		default:
			return turn;
	}
}

/** Returns `turns` with a marker in place of the text that each turn's `withheld` describes. */
export function removeWithheldText(turns: readonly Turn[]): Turn[] {
	/** Keeps the call of each result identical to the call in its reply. */
	const filteredCalls = new Map<ToolCall | undefined, ToolCall | undefined>();
	const filterTurn = (turn: Turn): Turn => {
		if (!turn.withheld) return turn;
		if (turn.withheld === true) return removeContent(turn);
		const phrases = new PhraseSet(turn.withheld);
		return mapTexts(turn, (text) => phrases.replaceMatches(text, WITHHELD_MARKER));
	};
	return turns.map((turn) => {
		const filteredTurn = filterTurn(turn);
		if (turn.type === "reply" && filteredTurn.type === "reply" && filteredTurn !== turn)
			for (const [index, call] of turn.calls.entries()) filteredCalls.set(call, filteredTurn.calls[index]);
		if (turn.type !== "result" || filteredTurn.type !== "result") return filteredTurn;
		const call = filteredCalls.get(turn.call) ?? turn.call;
		return call === filteredTurn.call ? filteredTurn : { ...filteredTurn, call };
	});
}
