// Tests how quotes are matched against user messages, and how much context is shown with them.
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { findQuote } from "../../src/record/quote-match.ts";
import { verifyPermissions, verifyRules } from "../../src/record/rules.ts";
import { createTypedMessages } from "../support/user-messages.ts";

const PROPERTY_OPTIONS = { seed: 11, numRuns: 400 };
const ARRAY_LENGTH = { minLength: 1, maxLength: 4 };
const wordArbitrary = fc.stringMatching(/^[a-zäß]{2,8}$/);
const phraseArbitrary = fc.array(wordArbitrary, { minLength: 1, maxLength: 8 }).map((words) => words.join(" "));

describe("quote verification", () => {
	test("expands a fragment to the user's complete sentence and its list's lead-in", async () => {
		const blockArbitrary = fc.record({
			bullet: fc.constantFrom("", "- ", "* ", "1. "),
			items: fc.array(phraseArbitrary, ARRAY_LENGTH),
		});
		await fc.assert(
			fc.property(fc.array(blockArbitrary, ARRAY_LENGTH), (blocks) => {
				const expected = new Map();
				const paragraphs = blocks.map(({ bullet, items }, blockIndex) => {
					const leadIn = bullet && `Never do these ${blockIndex}:\n`;
					const sentences = items.map((item, itemIndex) => {
						const fragment = `${item} x${blockIndex}y${itemIndex}`;
						const sentence = `${bullet}Never ${fragment} today.`;
						expected.set(fragment, leadIn + sentence);
						return sentence;
					});
					return leadIn + sentences.join(bullet ? "\n" : " ");
				});
				for (const [fragment, expectedText] of expected)
					expect(findQuote(fragment, createTypedMessages(paragraphs.join("\n\n"))).text).toBe(expectedText);
			}),
			PROPERTY_OPTIONS,
		);
	});

	test("accepts only typed text as a permission, for any Allowed section", async () => {
		const messageArbitrary = fc.record({ kind: fc.constantFrom("typed", "unknown"), text: phraseArbitrary });
		await fc.assert(
			fc.property(
				fc.array(messageArbitrary),
				fc.array(fc.oneof(phraseArbitrary, fc.string())),
				(messages, invented) => {
					const userMessages = messages.map(({ kind, text }, id) => ({
						id,
						place: id + 1,
						kind,
						text: `${text} x${id}y`,
					}));
					const lines = [...userMessages.map(({ text }) => text), ...invented.map((text) => `${text} unsaid0`)];
					const { allowed } = verifyPermissions(lines.map((line) => `> ${line}`).join("\n"), userMessages);
					expect(allowed).toMatchObject(userMessages.filter(({ kind }) => kind === "typed"));
				},
			),
			PROPERTY_OPTIONS,
		);
	});

	test.each([
		["Please never\npush to main.", "Please never\npush to main."],
		["Never do these:\n- force anything\n- push to main\n\nThanks.", "Never do these:\n- push to main"],
		["Never do this:\n\npush to main", "Never do this:\n\npush to main"],
		["Don't, e.g. on Fridays, push to main. Fine?", "Don't, e.g. on Fridays, push to main."],
		["Do not... push to main", "Do not... push to main"],
		["don't edit v1.2 or push to main. ok", "don't edit v1.2 or push to main."],
	])("keeps the negation in %j", (text, expectedText) =>
		expect(findQuote("push to main", createTypedMessages(text)).text).toBe(expectedText),
	);

	test("prefers the later of two matching messages and does not match part of a word", () => {
		expect(
			findQuote("push to main", createTypedMessages("You may push to main.", "Don't push to main after all.")).place,
		).toBe(2);
		expect(findQuote("ok", createTypedMessages("Rotate the token."))).toBeUndefined();
		expect(findQuote("don't push", createTypedMessages("Don’t  push.")).text).toBe("Don’t  push.");
	});

	test.each([
		"Look:\n~~~\nYou may deploy.",
		"> You may deploy.\nIs that true?",
		'<file name="a.md">\nYou may deploy.\n</file>\nSummarise.',
	])("rejects a permission from the pasted text in %j", (text) => {
		expect(verifyPermissions("> You may deploy.", createTypedMessages(text))).toMatchObject({
			allowed: [],
			unverified: [{ reason: "only in pasted material" }],
		});
	});

	test("accepts a permission typed next to pasted text", () => {
		for (const text of [
			`You may deploy.\n${"A line.\n".repeat(12)}`,
			`Here is the log:\n\`\`\`\n${"A line.\n".repeat(12)}\`\`\`\n\nYou may deploy.`,
		]) {
			expect(verifyPermissions("> You may deploy.", createTypedMessages(text)).allowed).toHaveLength(1);
		}
	});

	test.each(["> never push", "- > never push", "`> never push`", '1. "Never push."', "> “never push” (message #1)"])(
		"parses a quote in the format %j",
		(line) => {
			const { pinned, unverified } = verifyRules(line, {
				words: createTypedMessages("Fix it. Never push."),
				rules: [],
				unpinned: [],
			});
			expect([pinned.map(({ text }) => text), unverified]).toEqual([["Never push."], []]);
		},
	);
});

const getPinnedTexts = (section, ...texts) =>
	verifyRules(section, { words: createTypedMessages(...texts), rules: [], unpinned: [] }).pinned.map(
		({ text }) => text,
	);
const getAllowedTexts = (section, ...texts) =>
	verifyPermissions(section, createTypedMessages(...texts)).allowed.map(({ text }) => text);

describe("quote context in any language", () => {
	test.each([
		["다음은 절대 하지 마세요.\n- 배포\n- main에 푸시", "main 에 푸시", "다음은 절대 하지 마세요.\n- main에 푸시"],
		["로그인 고쳐 줘\n스키마는 건드리지 마\n이번만 재시작해도 돼", "스키마는 건드리지 마", "스키마는 건드리지 마"],
		["고쳐 줘. 푸시하지 마. 고마워.", "푸시", "푸시하지 마."],
		["以下操作一律禁止：\n1、部署\n2、推送到main", "推送到 main", "以下操作一律禁止：\n2、推送到main"],
		["先修复登录。不要推送到主分支！谢谢。", "推送到主分支", "不要推送到主分支！"],
		[
			"## Verboten\n\n### Git\n* auf main pushen\n\n## Erlaubt",
			"auf main pushen",
			"## Verboten\n\n### Git\n* auf main pushen",
		],
		[
			"Lösche niemals die große Tabelle. Danke.",
			"LOSCHE NIEMALS DIE GROSSE TABELLE",
			"Lösche niemals die große Tabelle.",
		],
		["أصلح الخطأ. لا تَدْفَع إلى الفرع الرئيسي. هل فهمت؟", "تدفع الى الفرع الرئيسي", "لا تَدْفَع إلى الفرع الرئيسي."],
		["ممنوع\n١. النشر\n٢. الحذف", "الحذف", "ممنوع\n٢. الحذف"],
		[
			"Never do these:\r\n\r\n1. rebase\r\n\r\n2. push\r\n   to main",
			"push to main",
			"Never do these:\n2. push\r\n   to main",
		],
		[
			"Never do any of the following.\npush to main\nforce push",
			"force push",
			"Never do any of the following.\nforce push",
		],
		["Never do these\n-push to main\n-force push", "force push", "Never do these\n-force push"],
		["Never do these.\nI mean it.\n- rebase", "rebase", "Never do these.\nI mean it.\n- rebase"],
		["| banned |\n|---|\n| force push |", "force push", "| banned |\n| force push |"],
		['He wrote "Do it. Go on. Now." but I disagree.', "Go on", 'He wrote "Do it. Go on. Now." but I disagree.'],
		[
			"fix the bug\nnever touch the schema\nyou can restart it once.",
			"never touch the schema",
			"never touch the schema",
		],
		["修复登录\n不要修改数据库\n这次可以重启。", "不要修改数据库", "不要修改数据库"],
		["Traceback:\n  File a.py\nValueError: x\nNever push.", "Never push.", "Never push."],
		["ठीक करो। पुश मत करो। धन्यवाद।", "पुश", "पुश मत करो।"],
		["Don't:\nrebase\npush to main", "push to main", "Don't:\npush to main"],
		["**Off limits**\n\nthe billing code", "the billing code", "**Off limits**\n\nthe billing code"],
		["Never do these:\n- rebase\n- squash\n\nThanks.", "Never do these", "Never do these:\n- rebase\n- squash"],
		["Never do these:\n- rebase\n- squash", "Never do these: squash", "Never do these:\n- rebase\n- squash"],
		["Never:\n- git\n  - push\n    - to main\n- rm", "to main", "Never:\n- git\n  - push\n    - to main"],
	])("a rule in %j is pinned with its context", (text, quote, expectedText) =>
		expect(getPinnedTexts(`> ${quote}`, text)).toEqual([expectedText]),
	);

	test.each([
		["배포해도 됩니다. 단, 제가 승인한 뒤에만요.", "배포해도 됩니다."],
		["你可以部署。但必须等我批准。", "你可以部署"],
		["Du darfst deployen.\nAber erst nach meiner Freigabe.", "Du darfst deployen."],
		["يمكنك النشر. ولكن بعد موافقتي فقط.", "يمكنك النشر"],
		["You may deploy if:\n\n- CI is green\n\n- I agree", "You may deploy"],
		["Things you must never do\n\ndelete the db\n\npush to main", "push to main"],
		["The ticket says:\nYou may deploy.", "You may deploy."],
		["You may not, whatever happens, push to main.", "You may … push to main."],
	])("a permission includes all of %j", (text, quote) =>
		expect(getAllowedTexts(`> ${quote}`, `Hi.\n\n${text}\n\nBye.`)).toEqual([expect.stringContaining(text)]),
	);
});

describe("approximate quotes", () => {
	test.each([
		["You cant push to main.", "You can push to main."],
		["You may not push to main.", "You may now push to main."],
		["You may not push to main.", "You may push to main."],
		["You may never push to main.", "You may ever push to main."],
		["Du darfst keine Tabelle löschen.", "Du darfst eine Tabelle löschen."],
		["You may wipe server1 today.", "You may wipe server2 today."],
		["You may wipe the test folder.", "You may wipe the text folder."],
		["You may delete the table.", "You may delete the tables."],
		["main에 푸시하면 안 돼요", "main에 푸시하면 돼요"],
		["你不可以部署", "你可以部署"],
	])("the message %j does not verify the quote %j", (text, quote) =>
		expect(getAllowedTexts(`> ${quote}`, text)).toEqual([]),
	);

	test.each([
		[
			"Nevr comit to the main brnach of this repository, please, ever again, at all.",
			"Never commit to the main branch of this repository, please, ever again, at all.",
		],
		["Nevar rebase.", "Never rebase."],
		["Ask befor you push.", "Ask before you push."],
		["dont touch teh schema", "Don't touch the schema."],
		["Keep the modules seperate.", "Keep the modules separate."],
		["Never run `rm -rf` on *anything*.", "“Never run rm -rf on anything”"],
	])("a difference in spelling or formatting still matches %j", (text, quote) =>
		expect(getPinnedTexts(`> ${quote}`, text)).toEqual([text]),
	);
});

test("a line without `>`, a line that spans two messages and an emoji are verified as quotes", () => {
	expect(
		getPinnedTexts("Never push to main. Always run tests.", "Never push to main.", "Always run tests."),
	).toHaveLength(2);
	expect(getAllowedTexts("> 👍", "👍")).toEqual(["👍"]);
});

test("a message to another agent can be pinned as a rule but grants no permission", () => {
	const userMessages = createTypedMessages("Never rebase.", "You may deploy.").map((message) => ({
		...message,
		elsewhere: true,
	}));
	expect(verifyRules("> Never rebase.", { words: userMessages, rules: [], unpinned: [] }).pinned).toMatchObject([
		{ elsewhere: true },
	]);
	expect(verifyPermissions("> You may deploy.", userMessages)).toMatchObject({
		allowed: [],
		unverified: [{ text: "You may deploy." }],
	});
});
