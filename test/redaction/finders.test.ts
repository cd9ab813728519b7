import * as fc from "fast-check";
import { expect, test } from "vitest";
import { combineFinders } from "../../src/redaction/detectors/finders.ts";

const ALTERNATIONS = ["pass|pw|passwort|schlüssel", "mot de passe|l[oö]senord(?:et)?", ":[56]4|sa[\"']|-u |-user"];
const WORDS = ["PASS", "pw", "pas", "SCHLÜSSEL", "Mot de passe", "lösenord", ":54", 'sa"', "-user", "-u ", " ", "密"];

const runFinders = combineFinders(
	ALTERNATIONS.map((keywords, index) => ({
		keywords,
		findAt(text, position, results) {
			const pattern = new RegExp(keywords, "iy");
			pattern.lastIndex = position;
			if (pattern.test(text)) results.push([position, index]);
			return position;
		},
	})),
);

test("combineFinders runs each finder wherever its keywords match, in order, also across the end of a chunk", async () => {
	const paddingLength = fc.oneof(fc.constant(0), fc.integer({ min: 16_360, max: 16_390 }));
	await fc.assert(
		fc.property(paddingLength, fc.array(fc.constantFrom(...WORDS)), (length, words) => {
			const text = `${"x".repeat(length)}${words.join("")}\n`;
			const expected = ALTERNATIONS.flatMap((keywords, index) =>
				Array.from(text.matchAll(new RegExp(`(?=${keywords})`, "gi")), (match) => [match.index, index]),
			);
			expect(runFinders(text)).toEqual(expected.sort((a, b) => a[0] - b[0]));
		}),
		{ seed: 1, numRuns: 300 },
	);
});
