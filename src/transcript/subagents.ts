// Nests the tool calls of subagents, which agent programs store in separate files, in the turns of their session.

import { deriveMetadata, type ParsedSession } from "./turn-collector.ts";
import { hasExecutedCalls, type NestedCall, type ToolCall, type Turn } from "./types.ts";

/** Returns every call in `turns` with its time, including the calls that have no result yet. */
function listTimedCalls(turns: readonly Turn[]): NestedCall[] {
	const callsByIdentity = new Map<ToolCall, NestedCall>();
	for (const turn of turns) {
		const { timestamp } = turn;
		if (turn.type === "reply" && hasExecutedCalls(turn))
			for (const call of turn.calls) callsByIdentity.set(call, { call, timestamp });
		if (turn.type !== "result") continue;
		if (turn.call) callsByIdentity.set(turn.call, { call: turn.call, outcome: turn, timestamp });
		for (const nestedCall of turn.nested) callsByIdentity.set(nestedCall.call, { timestamp, ...nestedCall });
	}
	return [...callsByIdentity.values()];
}

/**
 * Returns the turns of `session` with the calls of its subagents, at any depth. Each call is nested in the first result
 * from its subagent that is not older, or else in the last one. `readSubagent` is called once for each subagent, and
 * returns undefined if its file is missing. A subagent's prompts are discarded, because the user did not write them.
 */
export function nestSubagentCalls(
	{ turns, callsBySubagentId }: ParsedSession,
	readSubagent: (subagentId: string) => ParsedSession | undefined,
	visitedIds = new Set<string>(),
): readonly Turn[] {
	if (callsBySubagentId.size === 0) return turns;
	const resultsByCall = new Map(turns.flatMap((turn) => (turn.type === "result" ? [[turn.call, turn]] : [])));
	const nestedByParentCall = new Map<ToolCall | undefined, NestedCall[]>();
	for (const [subagentId, parentCalls] of callsBySubagentId) {
		if (visitedIds.has(subagentId)) continue;
		visitedIds.add(subagentId);
		const subagent = readSubagent(subagentId);
		for (const nestedCall of listTimedCalls(subagent ? nestSubagentCalls(subagent, readSubagent, visitedIds) : [])) {
			const isNotOlder = (call: ToolCall): boolean =>
				(resultsByCall.get(call)?.timestamp ?? Number.POSITIVE_INFINITY) >= (nestedCall.timestamp ?? 0);
			nestedByParentCall.getOrInsert(parentCalls.find(isNotOlder) ?? parentCalls.at(-1), []).push(nestedCall);
		}
	}
	return turns.flatMap((turn): Turn | Turn[] => {
		if (turn.type === "result") {
			const nested = nestedByParentCall.get(turn.call);
			return nested ? { ...turn, nested: [...turn.nested, ...nested] } : turn;
		}
		if (turn.type !== "reply") return turn;
		const pendingResults = turn.calls.flatMap((call, index): Turn | [] => {
			const nested = resultsByCall.has(call) ? undefined : nestedByParentCall.get(call);
			if (!nested) return [];
			// It has no `call`, so that the call which started the subagent stays without an outcome.
			const result = { tool: call.tool, call: undefined, failed: false, text: "(no result yet)", images: [], nested };
			return { type: "result", ...deriveMetadata(turn, `s${index + 1}`), ...result };
		});
		return [turn, ...pendingResults];
	});
}
