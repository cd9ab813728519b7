import * as fc from "fast-check";
import { expect, test } from "vitest";
import { renderDocument, renderSummary } from "../../../src/dashboard/views/document.ts";
import { formatBlockquote, formatLabelledText } from "../../../src/utils/markdown.ts";
import { createDocument } from "../../shelf/support.ts";

const CHARACTERS_BY_ENTITY = { "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#39;": "'", "&amp;": "&" };
const getText = (markup) =>
	`${markup}`.replace(/<[^>]*>/g, "").replace(/&(?:lt|gt|quot|#39|amp);/g, (entity) => CHARACTERS_BY_ENTITY[entity]);
const getFields = (document) =>
	Object.fromEntries(
		Array.from(`${renderSummary(document)}`.matchAll(/<dt>(.*?)<\/dt>(.*?)<\/dd>/gs), ([, label, content]) => [
			label,
			getText(content).trim(),
		]),
	);

test.each([
	String.raw`Edit pkg/__init__.py so that 2*3*4 works, and match \d+\.\d+`,
	"Call __main__ with f(*args, **kwargs) on src/**/*.ts, *.js and *.css",
	String.raw`Copy ~/a~b~ to \\server\_share, and write &amp; for x**2 + y**2`,
	"[key]: value",
])("renderDocument keeps the characters of %s in a note", (text) => {
	expect(getText(renderDocument(createDocument(text)))).toContain(text);
});

test("renderDocument and renderSummary keep every character of a message, a rule and a goal", async () => {
	const fragments = [..."*_`~\\[]()<>&#|!-", "**", "```", "&amp;", "word", " ", "\n", "\n# ", "https://example.com"];
	const textArbitrary = fc
		.array(fc.constantFrom(...fragments), { size: "medium" })
		.map((parts) => `a${parts.join("")}z`);
	await fc.assert(
		fc.property(textArbitrary, (text) => {
			const messages = `### The user's words\n${formatLabelledText("- #1", text)}\n`;
			const goal = `# Handoff\n\n${formatLabelledText("**Your task, typed by the user:**", text)}\n\nA notice.\n`;
			for (const document of [messages, `### Rules\n${formatBlockquote(text)}\n`, goal])
				expect(getText(renderDocument(document))).toContain(text);
			for (const document of [messages, goal]) expect(getFields(document).Task).toBe(text);
		}),
		{ seed: 8, numRuns: 300 },
	);
});

test("renderSummary prefers a template's notes, and omits its instructions for the model", () => {
	const createDossier = (notes) =>
		`# Handoff\n\nThis dossier hands over work.\n\n## Start & intent\nSee below.\n### The user's words\n- #1 Add retries\n## Current state\n### Git\nBranch main.\n## What's left\nWork it out.\n${notes}## Open questions\n### Last exchange\nUser: Go on\n`;
	expect(getFields(createDossier(""))).toEqual({
		Task: "Add retries",
		State: "Branch main.",
		"Last exchange": "User: Go on",
	});
	expect(getFields(createDossier("### Task\nRetry.\n### State\nTwo done.\n### Next step\nThe third.\n"))).toEqual({
		Task: "Retry.",
		State: "Two done.",
		"Next step": "The third.",
	});
});

test("renderSummary uses the required parts of another tool's document, including their subsections", () => {
	expect(getFields(createDocument("Add retries.", "### Done\nTwo callers."))).toEqual({
		Task: "Add retries.",
		State: "Two callers.",
		"Next step": "The third caller.",
	});
});
