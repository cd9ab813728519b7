import * as fc from "fast-check";
import { expect, test } from "vitest";
import { formatCodeReview, parseFileDiffs } from "../../../src/shelf/changes/review.ts";
import { createTextArbitrary } from "../samples.ts";

/** Quotes `path` as git does with `core.quotePath`. */
function quotePath(path) {
	const escapedPath = Buffer.from(path)
		.toString("latin1")
		.replace(/["\\\t\n]/g, (character) => JSON.stringify(character).slice(1, -1))
		.replace(/[^ -~]/g, (character) => `\\${character.charCodeAt(0).toString(8).padStart(3, "0")}`);
	return escapedPath === path ? path : `"${escapedPath}"`;
}

test("parseFileDiffs returns each file's path and whole diff, whatever the names and lines contain", async () => {
	const textArbitrary = createTextArbitrary("a", " b/", '"', "\\", "\t", "\n", "ü", "\r", "diff --git ", "123");
	const fileArbitrary = fc.record({ path: textArbitrary.filter(Boolean), content: textArbitrary });
	await fc.assert(
		fc.property(fc.uniqueArray(fileArbitrary, { selector: ({ path }) => path }), (files) => {
			const expected = files.map(({ path, content }) => {
				const header = `diff --git ${quotePath(`a/${path}`)} ${quotePath(`b/${path}`)}`;
				return { path, diff: `${header}\n+${content.replaceAll("\n", "\n+")}\n`, isBinary: false };
			});
			expect(parseFileDiffs(Buffer.from(expected.map(({ diff }) => diff).join("")).toString("latin1"))).toEqual(
				expected,
			);
		}),
		{ seed: 23, numRuns: 300 },
	);
});

test("formatCodeReview shows the text inside an escape sequence, and every withheld file", () => {
	const files = [{ path: "a.js", diff: "+\x1b]0;hidden\x07\n", isBinary: false }];
	const withheld = Array.from({ length: 14 }, (_, index) => ({ name: `${index}.env`, reason: "it is a private file" }));
	const text = formatCodeReview({ commits: [], files, withheld });
	expect(text).toContain("+␛]0;hidden\n");
	expect(text).toContain("13.env, since it is a private file");
});
