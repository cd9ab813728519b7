// Derives the record's state of planning: a mode that forbids edits, and the agent's plan that the user approved.

import type { RecordedMessage, StoredRecord } from "../transcript/record-format.ts";
import type { Turn } from "../transcript/types.ts";
import { MAX_ACTIVE_MESSAGES } from "./active-task.ts";

type PlanState = Pick<StoredRecord, "planMode" | "approvedPlan">;

/** Returns true if `turn` is the result of a successful edit, or of a script or a subagent that made one. */
function isFileChange(turn: Turn): boolean {
	if (turn.type !== "result") return false;
	return [{ call: turn.call, outcome: turn }, ...turn.nested].some(
		({ call, outcome }) => call?.action.kind === "change" && outcome?.failed === false,
	);
}

/**
 * Returns the state after `turns`, whose user messages are `userMessages`. Plan mode ends when the agent program says
 * so or a plan is approved. A session that only inherited it is in its default mode without the user's choice, so there
 * it ends with the first file change.
 */
export function extendPlanState(
	record: StoredRecord,
	turns: readonly Turn[],
	userMessages: readonly RecordedMessage[],
): PlanState {
	const messageNumbersById = new Map(userMessages.map(({ id, place }) => [id, place]));
	let { planMode, approvedPlan, places: place } = record;
	let sessionMode: "plan" | "default" | undefined;
	for (const turn of turns) {
		place = messageNumbersById.get(turn.id) ?? place;
		if (turn.type === "mode" && (sessionMode || turn.kind === "plan")) sessionMode = turn.kind;
		else if (turn.type === "prompt" && turn.from === "approvedPlan")
			[sessionMode, approvedPlan] = ["default", { id: turn.id, text: turn.text.trim(), place }];
	}
	if (sessionMode === "plan") planMode = { place };
	else if (sessionMode || (planMode && turns.some(isFileChange))) planMode = undefined;
	// After that many messages, the plan can no longer belong to the active task.
	const isCurrent = approvedPlan && place - approvedPlan.place < MAX_ACTIVE_MESSAGES;
	return { planMode, approvedPlan: isCurrent ? approvedPlan : undefined };
}
