import * as fc from "fast-check";
import { expect, test } from "vitest";
import { chooseTriggerAction } from "../../src/handoff/auto-trigger.ts";

const limits = { contextWindow: 200_000, compactionThreshold: 183_616 };
const inputArbitrary = fc.record({
	limits: fc.constant(limits),
	settings: fc.record({ percent: fc.integer({ min: 10, max: 99 }) }),
	baselineTokens: fc.nat(9000),
	tokens: fc.nat(200).map((thousands) => thousands * 1000),
	activity: fc.constantFrom("toolLoop", "finalReply", "idle"),
	notesStatus: fc.constantFrom("none", "writing", "ready", "failed"),
	isFallingBehind: fc.boolean(),
	hasUI: fc.boolean(),
	isBackingOff: fc.boolean(),
});

test("chooseTriggerAction waits below the threshold, requests notes once and hands off before compaction", async () => {
	const observedActions = new Set();
	await fc.assert(
		fc.property(inputArbitrary, (input) => {
			const {
				tokens,
				settings: { percent },
				notesStatus,
			} = input;
			const action = chooseTriggerAction(input);
			observedActions.add(action);
			if (tokens < Math.min(2000 * percent, 180_000) - 6000) expect(action).toBeUndefined();
			if (tokens >= limits.compactionThreshold - 2000) expect(action).toBe("handOff");
			if (action === "writeBackgroundNotes") expect(notesStatus).toBe("none");
		}),
		{ seed: 7, numRuns: 3000 },
	);
	expect(observedActions.size).toBe(3);
});
