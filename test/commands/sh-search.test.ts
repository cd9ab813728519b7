import { expect, test } from "vitest";
import { parseSearchArguments } from "../../src/commands/sh-search.ts";
import { createSeededRandom } from "../support/random.ts";

test.each([
	["quota error", "chain", "quota error"],
	["--project quota", "project", "quota"],
	["push --force --project", "project", "push --force"],
	["-- --project", "chain", "--project"],
])("parseSearchArguments parses %j", (args, scope, query) => {
	expect(parseSearchArguments(args)).toEqual({ scope, query });
});

test("parseSearchArguments rejects missing text and an unknown flag", () => {
	expect(() => parseSearchArguments("--project")).toThrow("Type what to search for");
	expect(() => parseSearchArguments("--projct quota")).toThrow("Unknown flag --projct");
});

test("parseSearchArguments keeps any words after --", () => {
	const { nextInt, pick } = createSeededRandom(1);
	for (let round = 0; round < 200; round++) {
		const query = Array.from({ length: 1 + nextInt(5) }, () => pick(["--", "--project", "-x", "a", "漢"])).join(" ");
		expect(parseSearchArguments(`--project -- ${query}`)).toEqual({ scope: "project", query });
	}
});
