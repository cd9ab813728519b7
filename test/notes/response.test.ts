// Tests how the writer's reply is parsed into notes.
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parseWriterReply } from "../../src/notes/response.ts";

describe("parseWriterReply with thinking and drafts", () => {
	const TITLES = ["Task", "Next step", "Allowed"];
	const parseFinishedReply = (text) => parseWriterReply({ text, calls: [], ending: "finished" }, TITLES);
	const formatSections = (bodies) => TITLES.map((title, index) => `## ${title}\n${bodies[index]}`).join("\n");

	test("excludes thinking, drafts and extra sections from the notes", async () => {
		const draft = `WAIT: unsure\n${formatSections(["draft", "draft", "> draft"])}`;
		const prefixArbitrary = fc.constantFrom(
			"",
			`<think>${draft}</think>`,
			`<THINKING>\n${draft}\nThe tag \`</THINKING>\` ends this.\n</THINKING>\n\n`,
			`${draft}\n</think>\n\n`,
			`READY\n${formatSections(["draft", "draft", "> draft"])}\nLet me redo that.\n`,
		);
		const suffixArbitrary = fc.constantFrom(
			"",
			"\n## Notes\n> draft",
			"\n\n### Not allowed\n> draft",
			"\n\n**Forbidden:**\n> draft",
			`\n<think>${draft}`,
		);
		const bodiesArbitrary = fc.array(fc.stringMatching(/^[a-z]{2,8}( [a-z]{2,8})*$/), { minLength: 3, maxLength: 3 });
		await fc.assert(
			fc.property(
				prefixArbitrary,
				bodiesArbitrary,
				suffixArbitrary,
				fc.constantFrom("\n", "\r\n"),
				(prefix, answers, suffix, lineEnd) => {
					const text = `${prefix}READY\n${formatSections(answers)}${suffix}`.replaceAll("\n", lineEnd);
					expect([...parseFinishedReply(text).notes.values()]).toEqual(answers);
				},
			),
			{ seed: 5, numRuns: 300 },
		);
	});

	test("keeps subheadings, code blocks and mentions of <think> in their section", () => {
		const task = "Strip `<think>` and </think> tags.\n### Details\n```md\n## Sample\n```";
		const reply = `## Task\n${task}\n## Aside\nDropped.\n## Next step\nGo.\n## Allowed\nNone.`;
		expect(parseFinishedReply(reply).notes.get("Task")).toBe(task);
	});

	test("ignores READY and sections inside <think>", () => {
		expect(parseFinishedReply(`<think>\nREADY\n${formatSections(["a", "b", "c"])}`).type).toBe("unusable");
		expect(parseFinishedReply(`<think>READY</think>WAIT: it runs`)).toEqual({ type: "unready", reason: "it runs" });
	});

	test("accepts deeply nested quotes and lists", () => {
		expect(parseFinishedReply(formatSections(["> ".repeat(5000), "- ".repeat(5000), "None."])).type).toBe("notes");
	});
});

const PROPERTY_OPTIONS = { seed: 11, numRuns: 400 };
const wordArbitrary = fc.stringMatching(/^[a-zäß]{2,8}$/);
const phraseArbitrary = fc.array(wordArbitrary, { minLength: 1, maxLength: 8 }).map((words) => words.join(" "));

describe("parseWriterReply", () => {
	const TITLES = ["Task", "Changed but not verified", "Next step"];
	const parseFinishedReply = (text) => parseWriterReply({ text, calls: [], ending: "finished" }, TITLES);

	test("returns the same notes for any preamble, heading style, letter case, code fence and line ending", async () => {
		const styleArbitrary = fc.record({
			opening: fc.constantFrom(
				"",
				"READY\n",
				"**READY**\n\n",
				"Wait, let me think.\nReady.\n",
				"Here are the notes:\n\n",
			),
			heading: fc.constantFrom("## @", "# @", "#### @:", "**@**", "## 1. @", "@\n---", "## **@** (brief)"),
			letters: fc.constantFrom("toUpperCase", "toLowerCase", "toString"),
			fence: fc.constantFrom("", "```", "```markdown"),
			lineEnd: fc.constantFrom("\n", "\r\n"),
			fenceFirst: fc.boolean(),
		});
		await fc.assert(
			fc.property(
				styleArbitrary,
				fc.array(phraseArbitrary, { minLength: 3, maxLength: 3 }),
				({ opening, heading, letters, fence, lineEnd, fenceFirst }, bodies) => {
					const sections = TITLES.map(
						(title, index) => `${heading.replace("@", title[letters]())}\n${bodies[index]}\n`,
					).join("\n");
					const text = !fence
						? opening + sections
						: `${fenceFirst ? `${fence}\n${opening}` : `${opening}${fence}\n`}${sections}\`\`\`\n`;
					expect(parseFinishedReply(text.replaceAll("\n", lineEnd))).toEqual({
						type: "notes",
						notes: new Map(TITLES.map((title, index) => [title, bodies[index]])),
					});
				},
			),
			PROPERTY_OPTIONS,
		);
	});

	test("rejects a reply that lacks a section", async () => {
		await fc.assert(
			fc.property(fc.subarray(TITLES, { maxLength: 2 }), fc.string(), (titles, body) => {
				expect(parseFinishedReply(`READY\n${titles.map((title) => `## ${title}\nx${body}`).join("\n")}`).type).toBe(
					"unusable",
				);
			}),
			PROPERTY_OPTIONS,
		);
	});

	test("treats a heading inside a code block as text", () => {
		const code = "Run:\n```sh\n# Next step\nmake\n```";
		expect(
			parseFinishedReply(`## Task\n${code}\n## Changed but not verified\n\n## Next step\nGo.`).notes.get("Task"),
		).toBe(code);
	});

	test.each(["WAIT: it runs", "**WAIT:** it runs", "I looked.\n\nwait: it runs", "```\nWAIT - it runs\n```"])(
		"parses %j as a WAIT",
		(text) => {
			expect(parseFinishedReply(text)).toEqual({ type: "unready", reason: "it runs" });
		},
	);
});
