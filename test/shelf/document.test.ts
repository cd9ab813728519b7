import * as fc from "fast-check";
import { expect, test } from "vitest";
import { formatMessageLine } from "../../src/dossier/sections.ts";
import { Redactor } from "../../src/redaction/redactor.ts";
import { validateDocument } from "../../src/shelf/document.ts";
import { redactHandoff } from "../../src/shelf/redaction.ts";
import { deriveTitle } from "../../src/shelf/title.ts";
import { REQUIRED_HEADINGS } from "../../src/utils/markdown.ts";
import { createDocument, createHandoff } from "./support.ts";

const PROPERTY_OPTIONS = { seed: 5, numRuns: 300 };

test("validateDocument names exactly the missing parts, for any heading style", async () => {
	const spellingArbitrary = fc.constantFrom(
		(title) => title,
		(title) => title.toUpperCase(),
		(title) => `${title.toLowerCase().replace("&", "and")}:`,
		(title) => title.replace("'", "’"),
	);
	const headingArbitrary = fc.constantFrom("# X", "###### X", "## X ##", "**X**", "X\n---", "## 2. X");
	await fc.assert(
		fc.property(
			fc.shuffledSubarray([...REQUIRED_HEADINGS]),
			spellingArbitrary,
			headingArbitrary,
			fc.boolean(),
			(present, spell, headingTemplate, crlf) => {
				const text = present.map((part) => `${headingTemplate.replace("X", spell(part))}\nText.\n`).join("\n");
				const validate = () => validateDocument(crlf ? text.replaceAll("\n", "\r\n") : text);
				const missing = REQUIRED_HEADINGS.filter((part) => !present.includes(part));
				if (missing.length === 0) validate();
				else expect(validate).toThrow(`: ${missing.join(", ")}.`);
			},
		),
		PROPERTY_OPTIONS,
	);
});

test("deriveTitle finds any first request that a dossier quotes", async () => {
	const requestArbitrary = fc.array(fc.stringMatching(/^[a-z]{3,8} [a-z#():.]{3,8}$/), { minLength: 1, maxLength: 3 });
	await fc.assert(
		fc.property(fc.array(requestArbitrary, { minLength: 1, maxLength: 4 }), (requests) => {
			const lines = requests.map((request, index) =>
				formatMessageLine({ place: index + 1, kind: "typed", text: `Please ${request.join("\n")}` }),
			);
			const document = createDocument(`Boilerplate.\n### The user's words\nVerbatim.\n${lines.join("\n")}`);
			expect(deriveTitle(document)).toBe(`Please ${requests[0].join(" ")}`);
		}),
		PROPERTY_OPTIONS,
	);
});

test("deriveTitle uses the top heading, the task, the user's request or the first words, in that order", () => {
	expect(deriveTitle(`# Uploader\n${createDocument()}`)).toBe("Uploader");
	expect(deriveTitle(`# Handoff\n${createDocument("### Task\n- Finish it.")}`, "Start it.")).toBe("Finish it.");
	expect(deriveTitle(createDocument(), "Start it.")).toBe("Start it.");
	const title = deriveTitle(createDocument("x".repeat(500)));
	expect(redactHandoff({ ...createHandoff(), title }, new Redactor()).title).toHaveLength(100);
});
