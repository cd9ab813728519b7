// Detects automatic handoffs that repeat without making progress.

import { createHash } from "node:crypto";
import type { ToolResultTurn, Turn } from "../transcript/types.ts";
import { sumBy } from "../utils/text.ts";

/** Consecutive unproductive sessions at which handoffs stop. A single one is normal: it may reread the same files. */
const MAX_UNPRODUCTIVE_SESSIONS = 2;

/**
 * Hashes a tool call and its output. Digits in the output are ignored, because times and counters vary between runs.
 */
function hashToolResult({ tool, call, text }: ToolResultTurn): string {
	return createHash("sha256")
		.update(JSON.stringify([tool, call?.args, text.replace(/\d+/g, "")]))
		.digest("base64");
}

const getToolResults = (turns: readonly Turn[]): ToolResultTurn[] => turns.filter((turn) => turn.type === "result");

/**
 * Detects a handoff loop: the task needs more context than the threshold allows, so each new session fills up by
 * rereading what its predecessor read.
 */
export class HandoffLoopDetector {
	#seenHashes = new Set<string>();
	#unproductiveCount = 0;

	/** Returns true if the session with these `turns` should not be handed off automatically. */
	isStuck(turns: readonly Turn[]): boolean {
		return this.#unproductiveCount + 1 >= MAX_UNPRODUCTIVE_SESSIONS && this.#isUnproductive(turns);
	}

	/** Records the `turns` of a session that is being handed off automatically. */
	recordHandoff(turns: readonly Turn[]): void {
		this.#unproductiveCount = this.#isUnproductive(turns) ? this.#unproductiveCount + 1 : 0;
		for (const result of getToolResults(turns)) this.#seenHashes.add(hashToolResult(result));
	}

	/** Returns true if there was no user prompt and no new file change, and less than half of the tool output is new. */
	#isUnproductive(turns: readonly Turn[]): boolean {
		if (turns.some((turn) => turn.type === "prompt" && ["user", "unknown"].includes(turn.from))) return false;
		const results = getToolResults(turns);
		const newResults = results.filter((result) => !this.#seenHashes.has(hashToolResult(result)));
		const sumTextLengths = (toolResults: readonly ToolResultTurn[]): number =>
			sumBy(toolResults, ({ text }) => text.length);
		const hasChangedFile = newResults.some(({ call, failed }) => call?.action.kind === "change" && !failed);
		return !hasChangedFile && sumTextLengths(newResults) < sumTextLengths(results) / 2;
	}
}
