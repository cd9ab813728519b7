import * as fc from "fast-check";
import { expect, test } from "vitest";
import { filterDocumentForAudience, ParsedDossier } from "../../src/dossier/parse.ts";
import { renderOpening } from "../../src/dossier/render.ts";
import { summarizeDossier } from "../../src/dossier/summary.ts";

const PROPERTY_OPTIONS = { seed: 13, numRuns: 200 };
const lineArbitrary = fc
	.array(fc.stringMatching(/^[a-zäß한]{1,8}$/u), { minLength: 1, maxLength: 6 })
	.map((words) => words.join(" "));

test("the task of a parsed dossier is its goal, for any line count and either author", async () => {
	await fc.assert(
		fc.property(
			fc.array(lineArbitrary, { minLength: 1, maxLength: 3 }),
			fc.constantFrom("user", "model"),
			(lines, by) => {
				const document = `${renderOpening({ goal: { text: lines.join("\n"), by }, freshness: "current", lookupHint: "" })}\n\n## Start & intent\n### Task\nOther.`;
				expect(summarizeDossier(new ParsedDossier(document)).task).toBe(lines.join(" "));
			},
		),
		PROPERTY_OPTIONS,
	);
});

test("a parsed dossier keeps every line, and a filtered one keeps every line but the permissions", async () => {
	const blockArbitrary = fc.oneof(
		lineArbitrary,
		fc.constantFrom("", "## Journey", "**Task**", "Journey\n---", "```\n### Allowed\n```", "> # a"),
	);
	const headingArbitrary = fc.constantFrom(
		"### Allowed",
		"## allowed (quotes)",
		"**Allowed:**",
		"#### Grants",
		"ALLOWED\n===",
	);
	await fc.assert(
		fc.property(
			fc.array(blockArbitrary),
			headingArbitrary,
			fc.array(blockArbitrary),
			fc.constantFrom("\n", "\r\n"),
			(before, heading, after, lineEnding) => {
				const createMarkdown = (body) => [...before, heading, body, "", "## Next", ...after].join("\n");
				const markdown = createMarkdown("> You may push.").replaceAll("\n", lineEnding);
				const filterDocument = (receivesPermissions) =>
					filterDocumentForAudience(markdown, { Grants: "permissions" }, { receivesPermissions });
				expect(filterDocument(true)).toBe(createMarkdown("> You may push."));
				expect(filterDocument(false)).toBe(createMarkdown("None. No permission crosses from one tool to another."));
			},
		),
		PROPERTY_OPTIONS,
	);
});

test.each(["Fix it.", "Fix it.\n\nThen ship it."])("the goal %j ends before the notices that follow it", (text) => {
	const opening = renderOpening({ goal: { text, by: "user" }, freshness: "none", lookupHint: "" });
	const { goal } = new ParsedDossier(`${opening}\n\nA notice.\n\n## Start & intent\n`);
	expect(goal.replace(/^`+\n|\n`+$/g, "")).toBe(text);
});
