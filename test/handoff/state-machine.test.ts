// Property tests of the handoff state machine with random event sequences.
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { IDLE_STATE, isBusyState, transition } from "../../src/handoff/state-machine.ts";
import { selectDirectlyWritablePrompts } from "../../src/queue/prompt-queue.ts";

const PROPERTY_OPTIONS = { seed: 7, numRuns: 3000 };
const createPrompt = (id, text = id) => ({ id, text, images: [], source: "typed" });

const optionsArbitrary = fc.record({
	automatic: fc.boolean(),
	attended: fc.boolean(),
	now: fc.boolean(),
	edit: fc.boolean(),
	shelf: fc.constantFrom(undefined, undefined, {}),
});

/** The events that can complete each task type, other than `failed`. */
const OUTCOMES = {
	waitForToolBoundary: [false, true].map((isNearCompaction) => ({ type: "toolBoundaryReached", isNearCompaction })),
	requestNotes: ["notes", "notes", "notes", "unready", "notesStale"].map((type) => ({ type })),
	promptReadyOrWait: ["ready", "wait", "cancel"].map((choice) => ({ type: "userChose", choice })),
	offerRecord: ["record", "cancel"].map((choice) => ({ type: "userChose", choice })),
	compose: [false, true].map((starts) => ({ type: "composed", dossier: { starts } })),
	edit: [{ type: "cancel" }, { type: "composed", dossier: { starts: false } }],
	switchSession: [
		{ type: "sessionSwitched", sessionSwitch: {} },
		{ type: "sessionSwitched", sessionSwitch: {} },
		{ type: "notesStale" },
	],
	reopen: [{ type: "reopened" }],
	shelve: [{ type: "shelved" }],
};

/** Simulates the controller: completes tasks with random outcomes, between prompts, cancels and unrelated events. */
function simulateEvents(actions) {
	const trace = { typed: [], stored: [], undelivered: [], takenBack: [], effects: [] };
	let [state, tasks, dossier] = [IDLE_STATE, [], undefined];
	const dispatchEvent = (event) => {
		const previousState = state;
		const [nextState, effects] = transition(state, event);
		state = nextState;
		for (const effect of effects) {
			trace.effects.push({ effect, previousState, dossier });
			if (effect.type === "switchSession") dossier = effect.dossier;
			if (effect.type in OUTCOMES || effect.type === "deliver") tasks.push(effect);
			if (effect.type === "returnToEditor" && event.type === "takeBack") trace.takenBack.push(effect.prompts[0].id);
			if (effect.type !== "close") continue;
			trace.undelivered.push(...effect.undeliveredPrompts.map(({ id }) => id));
			tasks = [];
		}
	};
	const createTypedPrompt = (pick) => {
		trace.typed.push(`${trace.typed.length}`);
		return createPrompt(trace.typed.at(-1), pick % 5 === 0 ? "/skill:x" : "text");
	};
	const storePrompt = ({ id }) => {
		trace.stored.push(id);
		dispatchEvent({ type: "delivered", id });
	};
	const finishTask = (pick, shouldFail) => {
		const task = tasks.shift();
		if (shouldFail) return dispatchEvent({ type: "failed", error: "broken" });
		if (task.type === "deliver") return storePrompt(task.prompt);
		const possibleOutcomes = OUTCOMES[task.type].filter(({ type }) => !(task.skipReadinessCheck && type === "unready"));
		const outcome = possibleOutcomes[pick % possibleOutcomes.length];
		if (outcome.type === "sessionSwitched") selectDirectlyWritablePrompts(state.heldPrompts).forEach(storePrompt);
		dispatchEvent(outcome);
	};
	for (const { kind, pick, options } of actions) {
		if (kind === "start") dispatchEvent({ type: "start", options });
		else if (kind === "recover" && !isBusyState(state)) {
			const heldPrompts = Array.from({ length: pick % 4 }, (_, index) => createTypedPrompt(pick + index));
			const recoveryVariants = [
				{},
				{ sessionFileToReopen: "old.jsonl" },
				{ dossier: { starts: false } },
				{ dossier: { starts: true } },
			];
			dispatchEvent({ type: "recover", heldPrompts, ...recoveryVariants[Math.floor(pick / 4) % 4] });
		} else if (kind === "prompt" && isBusyState(state))
			dispatchEvent({ type: "prompt", prompt: createTypedPrompt(pick) });
		else if (kind === "other")
			dispatchEvent({ type: ["cancel", "aborted", "shutdown", "settled", "settled", "settled"][pick % 6] });
		else if (kind === "takeBack") dispatchEvent({ type: "takeBack", id: trace.typed.at(-1 - (pick % 2)) });
		else if (kind === "task" && tasks.length > 0) finishTask(pick, pick % 11 === 0);
	}
	for (let remainingSteps = 200; tasks.length > 0 && remainingSteps > 0; remainingSteps--)
		finishTask(actions.length + remainingSteps, false);
	return { ...trace, state };
}

const kindArbitrary = fc.constantFrom(
	"start",
	"start",
	"recover",
	"takeBack",
	"other",
	"other",
	...Array(6).fill("prompt"),
	...Array(10).fill("task"),
);
const traceArbitrary = fc
	.array(fc.record({ kind: kindArbitrary, pick: fc.nat(999), options: optionsArbitrary }), {
		maxLength: 60,
		size: "max",
	})
	.map(simulateEvents);

test("transition delivers each held prompt once and in order, returns it, or reports it as undelivered", async () => {
	await fc.assert(
		fc.property(traceArbitrary, ({ typed, stored, undelivered, takenBack, state }) => {
			const sortIds = (ids) => ids.toSorted((a, b) => a - b);
			expect(isBusyState(state)).toBe(false);
			expect(sortIds([...stored, ...undelivered, ...takenBack])).toEqual(typed);
			expect(stored).toEqual(sortIds(stored));
		}),
		PROPERTY_OPTIONS,
	);
});

test("transition starts work only if the dossier requests it, and never after a cancel", async () => {
	const observedEffects = new Set();
	await fc.assert(
		fc.property(traceArbitrary, ({ effects }) => {
			for (const [index, { effect, previousState, dossier }] of effects.entries()) {
				observedEffects.add(effect.type);
				if (effect.type === "startWork") expect([dossier.starts, previousState.heldPrompts]).toEqual([true, []]);
				if (effect.type === "promptReadyOrWait" || effect.type === "offerRecord")
					expect(previousState.options).toMatchObject({ automatic: false, attended: true });
				if (effect.type !== "reportCancel") continue;
				const sameStep = effects
					.slice(Math.max(0, index - 1), index + 2)
					.filter((entry) => entry.previousState === previousState);
				expect(
					sameStep.map((entry) => entry.effect.type).filter((type) => /resume|startWork|reportFailure/.test(type)),
				).toEqual([]);
			}
		}),
		PROPERTY_OPTIONS,
	);
	expect([...observedEffects]).toEqual(
		expect.arrayContaining([
			"startWork",
			"promptReadyOrWait",
			"offerRecord",
			"reportCancel",
			"reportTooLate",
			"reopen",
		]),
	);
});
