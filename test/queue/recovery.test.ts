import * as fc from "fast-check";
import { expect, test } from "vitest";
import { parseJournal } from "../../src/queue/recovery.ts";

const createPrompt = (id, text = id) => ({ id, text, images: [], source: "typed" });

test("parseJournal returns every complete line and reports a line truncated at any offset", async () => {
	await fc.assert(
		fc.property(fc.array(fc.string({ unit: "binary" }), { minLength: 1 }), fc.nat(), (texts, offset) => {
			const lines = texts.map(
				(text, id) => `\n${JSON.stringify({ version: 1, type: "held", prompt: createPrompt(`${id}`, text) })}`,
			);
			const truncatedLine = lines[0].slice(0, 2 + (offset % (lines[0].length - 2)));
			const { lines: parsedLines, damagedLines } = parseJournal(
				lines.toSpliced(offset % lines.length, 0, truncatedLine).join(""),
			);
			expect(parsedLines.map(({ prompt }) => prompt.text)).toEqual(texts);
			expect(damagedLines).toEqual([truncatedLine.slice(1)]);
		}),
		{ seed: 7, numRuns: 300 },
	);
});
