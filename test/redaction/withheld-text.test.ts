import * as fc from "fast-check";
import { expect, test } from "vitest";
import { RequestDiff, removeWithheldText } from "../../src/redaction/withheld-text.ts";
import { getWordKeys } from "../../src/utils/text.ts";

const wordArbitrary = fc.record({ text: fc.stringMatching(/^[a-f]{3}$/), isRemoved: fc.boolean() });
const messageArbitrary = fc.array(fc.array(wordArbitrary, { minLength: 1, maxLength: 6 }), {
	minLength: 1,
	maxLength: 4,
});
const formatMessage = (lines, formatWord) => lines.map((words) => words.map(formatWord).join(" ")).join("\n");

test("a message keeps no word that the request lacks, and is unchanged if the hooks only add text", async () => {
	await fc.assert(
		fc.property(fc.array(messageArbitrary, { minLength: 1, maxLength: 4 }), fc.boolean(), (messages, keepsRest) => {
			const originalTexts = messages.map((lines) => formatMessage(lines, ({ text }) => text));
			const filterTexts = (sentTexts) => {
				const diff = new RequestDiff(originalTexts, sentTexts);
				const turns = originalTexts.map((text) => ({
					type: "notice",
					text,
					withheld: diff.findWithheldText([text], keepsRest),
				}));
				return removeWithheldText(turns).map(({ text }) => text);
			};
			const sentTexts = messages.map((lines) =>
				formatMessage(lines, ({ text, isRemoved }) => (isRemoved ? "hidden" : text)),
			);
			const keptWords = getWordKeys(filterTexts(sentTexts).join(" ")).filter((word) => /^[a-f]{3}$/.test(word));
			expect([...new Set(keptWords).difference(new Set(getWordKeys(sentTexts.join(" "))))]).toEqual([]);
			expect(filterTexts(originalTexts.map((text) => `[seen] ${text} (1)`))).toEqual(originalTexts);
		}),
		{ seed: 19, numRuns: 300 },
	);
});
