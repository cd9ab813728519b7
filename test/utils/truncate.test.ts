import * as fc from "fast-check";
import { expect, test } from "vitest";
import { collapseLog, createPassageDeduplicator } from "../../src/utils/truncate.ts";

const PROPERTY_OPTIONS = { seed: 5, numRuns: 200 };
const wordArbitrary = fc.stringMatching(/^[a-z]{4,9}$/);
const sentenceArbitrary = fc.array(wordArbitrary, { minLength: 3, maxLength: 8 }).map((words) => words.join(" "));

test("collapseLog keeps every unusual line in order and counts the omitted lines", async () => {
	const outliersArbitrary = fc.array(fc.tuple(fc.nat(199), sentenceArbitrary), { maxLength: 5 });
	await fc.assert(
		fc.property(outliersArbitrary, (outliers) => {
			const lines = Array.from({ length: 200 }, (_, index) => `12:${index} INFO job ${index * 7} took ${index * 3}ms`);
			for (const [index, text] of outliers) lines[index] = text;
			const folded = collapseLog(lines.join("\n"), "id").split("\n");
			const counts = folded.map((line) => Number(/^\[(\d+) similar lines cut; read id id\]$/.exec(line)?.[1] ?? 1));
			expect(counts.reduce((sum, count) => sum + count)).toBe(200);
			expect(folded.length).toBeLessThan(40);
			const isUnusual = (line) => /^[a-z]/.test(line);
			expect(folded.filter(isUnusual)).toEqual(lines.filter(isUnusual));
		}),
		PROPERTY_OPTIONS,
	);
});

test("collapseLog and createPassageDeduplicator leave prose and numbered lists unchanged", async () => {
	await fc.assert(
		fc.property(fc.uniqueArray(sentenceArbitrary, { maxLength: 80, size: "max" }), (lines) => {
			const text = lines.map((line, index) => `${index + 1}. Never ${line}`).join("\n");
			expect(collapseLog(text, "id")).toBe(text);
			expect(createPassageDeduplicator()(text, "#1", "id")).toBe(text);
		}),
		PROPERTY_OPTIONS,
	);
});

test("createPassageDeduplicator replaces only the second occurrence of a passage", async () => {
	await fc.assert(
		fc.property(fc.array(sentenceArbitrary, { minLength: 15, maxLength: 20 }), (lines) => {
			const cutRepeats = createPassageDeduplicator();
			const passage = lines.join("\n");
			expect(cutRepeats(`First 1.\n${passage}\nEnd 1.`, "#1", "a")).toContain(passage);
			expect(cutRepeats(`First 2.\n${passage}\nEnd 2.`, "#2", "b")).toBe(
				"First 2.\n[the same text as in #1, cut; read id b]\nEnd 2.",
			);
		}),
		PROPERTY_OPTIONS,
	);
});
