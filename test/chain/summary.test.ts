import * as fc from "fast-check";
import { expect, test } from "vitest";
import { createSessionName, findCustomName, stripHopLabel } from "../../src/chain/summary.ts";
import { Redactor } from "../../src/redaction/redactor.ts";
import { summarizeMarkdown } from "../../src/utils/markdown.ts";

const PROPERTY_OPTIONS = { seed: 13, numRuns: 200 };

test("a generated session name is one short printable line and is not treated as user-assigned", async () => {
	await fc.assert(
		fc.property(fc.string({ unit: "binary", maxLength: 200 }), fc.integer({ min: 2, max: 999 }), (text, hop) => {
			const data = createSessionName(summarizeMarkdown(text), hop, undefined, new Redactor());
			expect(data.name).toMatch(new RegExp(`^(\\P{Cc}{1,50} \\(hop ${hop}\\)|#${hop} \\P{Cc}{1,50})$`, "u"));
			expect(findCustomName(data.name, [{ type: "custom", customType: "handoff-hop", data }])).toBeUndefined();
		}),
		PROPERTY_OPTIONS,
	);
});

test("a version 1 hop entry preserves the user-assigned session name", () => {
	const data = { version: 1, task: "Port the lexer.", name: "parser (hop 2)", given: "parser", tokensBefore: 96_000 };
	const entries = [{ type: "custom", customType: "handoff-hop", data }];
	expect([findCustomName("parser (hop 2)", entries), findCustomName("lexer (hop 2)", entries)]).toEqual([
		"parser",
		"lexer",
	]);
});

test("the hop number leads a name whose suffix /resume would truncate, and only that number is stripped", () => {
	expect(createSessionName("Port the lexer", 24, undefined, new Redactor()).name).toBe("#24 Port the lexer");
	expect([stripHopLabel("#24 lexer", 24), stripHopLabel("#512 lexer", 24)]).toEqual(["lexer", "#512 lexer"]);
});
