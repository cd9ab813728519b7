import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parseFileMentions, parseShArguments } from "../../src/handoff/options.ts";

const PROPERTY_OPTIONS = { seed: 11, numRuns: 400 };
const wordArbitrary = fc.stringMatching(/^[a-zäß]{2,8}$/);

describe("parseShArguments", () => {
	test("returns the text after the flags verbatim as the goal", async () => {
		const flagsArbitrary = fc.shuffledSubarray(["--now", "--EDIT", "--save", "--template=mine"]);
		await fc.assert(
			fc.property(flagsArbitrary, wordArbitrary, fc.string({ unit: "grapheme" }), (flags, firstWord, remainder) => {
				const text = `${firstWord} --fast it's ${remainder}`.trim();
				expect(parseShArguments(`${flags.join("  ")} ${text}`)).toMatchObject({
					goal: { text, by: "user" },
					now: flags.includes("--now"),
					edit: flags.includes("--EDIT"),
					template: flags.includes("--template=mine") ? "mine" : undefined,
				});
			}),
			PROPERTY_OPTIONS,
		);
	});

	test("treats the rest of the line after --note as the note, and -- as the end of the flags", () => {
		expect(parseShArguments("--to @reviewer --note it's --now or never")).toMatchObject({
			now: false,
			shelf: { to: "@reviewer", note: "it's --now or never" },
		});
		expect(parseShArguments("-- --verbose is broken").goal.text).toBe("--verbose is broken");
		expect(parseShArguments("- fix it").goal.text).toBe("- fix it");
	});

	test.each([
		["--template", "needs a name"],
		["--to --now", "needs an e-mail address"],
		["--fast --precise", "one template"],
		["--note hello", "goes with --to"],
		["—fast", "Unknown flag"],
		["--now=false", "takes no value"],
	])("rejects %s", (line, message) => expect(() => parseShArguments(line)).toThrow(message));
});

test("parseFileMentions finds each mentioned path once, whatever surrounds it", async () => {
	const pathArbitrary = fc.stringMatching(/^[\w./~-]{0,12}\w$/);
	const wrapperArbitrary = fc.constantFrom("@%", "@%,", "(@%)", "@%.", '@"%"', "@%?!");
	const property = fc.property(fc.array(fc.tuple(pathArbitrary, wrapperArbitrary)), (mentions) => {
		const goal = mentions.map(([path, wrapper]) => wrapper.replace("%", path)).join(" and bo@example.com or @ ");
		expect(parseFileMentions(goal)).toEqual([...new Set(mentions.map(([path]) => path))]);
	});
	await fc.assert(property, { seed: 1 });
});

test.each([
	["修复@src/a.js的问题，然后看 @文档/说明.md。", ["src/a.js", "文档/说明.md"]],
	["比较@a.js和@Makefile，谢谢", ["a.js", "Makefile"]],
	["See @a.js:12 and @b.js's test", ["a.js", "b.js"]],
	["@logo@2x.png @.github/CODEOWNERS @a.test.ts josé@example.com", ["logo@2x.png", ".github/CODEOWNERS", "a.test.ts"]],
])("parseFileMentions finds where the paths in %j end", (goal, paths) =>
	expect(parseFileMentions(goal)).toEqual(paths),
);
