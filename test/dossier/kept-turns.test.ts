import * as fc from "fast-check";
import { expect, test } from "vitest";
import { selectKeptTurns } from "../../src/dossier/kept-turns.ts";

const CONTEXT_WINDOW = 100_000;
const sizeArbitrary = fc.oneof(fc.integer({ min: 1, max: 900 }), fc.integer({ min: 1, max: 40_000 }));
/** A prompt, or a reply with up to three tool results. */
const stepArbitrary = fc.oneof(
	sizeArbitrary.map((size) => [{ type: "prompt", size }]),
	fc
		.array(sizeArbitrary, { minLength: 1, maxLength: 4 })
		.map((sizes) => sizes.map((size, index) => ({ type: index === 0 ? "reply" : "result", size }))),
);

test("the kept turns end the session, start with no tool result, and include all that the notes do not cover", async () => {
	const property = fc.property(fc.array(stepArbitrary, { maxLength: 12 }), fc.nat(), (steps, coveredSeed) => {
		const turns = [{ type: "prompt", size: 10 }, ...steps.flat()].map((turn, index) => ({ ...turn, id: `t${index}` }));
		const coveredIndex = coveredSeed % turns.length;
		const tokensById = new Map(turns.map(({ id, size }) => [id, size]));
		const kept = selectKeptTurns(turns, turns[coveredIndex].id, tokensById, CONTEXT_WINDOW);
		const sumSizes = (list) => list.reduce((sum, { size }) => sum + size, 0);
		const startIndex = turns.length - kept.turns.length;
		expect([kept.turns, kept.tokenCount]).toEqual([turns.slice(startIndex), sumSizes(kept.turns)]);
		expect(startIndex).toBeGreaterThan(0);
		expect(kept.turns[0]?.type).not.toBe("result");

		const lastStepIndex = Math.max(
			1,
			turns.findLastIndex(({ type }) => type === "reply"),
		);
		if (sumSizes(turns.slice(lastStepIndex)) > CONTEXT_WINDOW / 2) expect(kept.turns).toEqual([]);
		else expect(startIndex).toBeLessThanOrEqual(Math.min(coveredIndex + 1, lastStepIndex));
		expect(kept.isOverLimit).toBe(sumSizes(turns.slice(coveredIndex + 1, lastStepIndex)) > CONTEXT_WINDOW / 4);
	});
	await fc.assert(property, { seed: 1, numRuns: 500 });
});
