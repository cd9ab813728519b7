// Tests which context a pinned rule gets, and who can amend it.
import { expect, test } from "vitest";
import { renderAllowedBody, renderRulesBody } from "../../src/dossier/quote-sections.ts";
import { verifyPermissions, verifyRules } from "../../src/record/rules.ts";
import { createTypedMessages } from "../support/user-messages.ts";

const pinRules = (section, words) => verifyRules(section, { words, rules: [], unpinned: [] });
const createAnswer = (question, text) => [{ ...createTypedMessages(text)[0], after: { id: "q", text: question } }];

test.each(["Bump to 1.0.0.", "Use port 80.", "Go with plan B."])("a rule after %j is pinned alone", (sentence) => {
	expect(pinRules("> Never push.", createTypedMessages(`${sentence} Never push.`)).pinned[0].text).toBe("Never push.");
});

test.each([
	["Never run e.g. Docker prune.", "Docker prune"],
	["Niemals vor dem 3. März pushen.", "pushen"],
])("the sentence %j is not split at its period", (text, quote) => {
	expect(pinRules(`> ${quote}`, createTypedMessages(text)).pinned[0].text).toBe(text);
});

test("a rule that follows an answer is a plain rule", () => {
	const rules = pinRules(
		"> Always run the linter.",
		createAnswer("Shall I commit the fix?", "Yes. Always run the linter."),
	);
	expect(renderRulesBody(rules)).not.toContain("commit the fix");
});

test.each(["By the way, never edit generated files.", "Yes, always, on every file."])(
	"a question is context for the rule %j, and narrows only a permission",
	(text) => {
		const messages = createAnswer("Anything else?", text);
		expect(renderRulesBody(pinRules(`> ${text}`, messages))).toContain(
			"It was said after this question: Anything else?",
		);
		expect(renderAllowedBody(verifyPermissions(`> ${text}`, messages))).toContain("covers no more: Anything else?");
	},
);

test.each([
	["unknown", 1],
	["typed", undefined],
])("a message of unknown origin amends only a rule of that origin (%s)", (kind, amendmentCount) => {
	const [rule, withdrawal] = createTypedMessages("Never touch the okapi table.", "You may change it now.");
	const { pinned } = pinRules(`> ${rule.text}\nlater the user said: > ${withdrawal.text}`, [
		{ ...rule, kind },
		{ ...withdrawal, kind: "unknown" },
	]);
	expect(pinned[0].later?.length).toBe(amendmentCount);
});

test.each(["\nmeans: read whole files", "\n`means: read whole files`", " (means: read whole files)"])(
	"the writer's reading %j is labelled",
	(reading) => {
		const complaint = "why do you read 100 lines at a time";
		const rules = pinRules(`> ${complaint}${reading}`, createTypedMessages(complaint));
		expect(rules.unverified).toEqual([]);
		expect(renderRulesBody(rules)).toContain(
			`> ${complaint} (message #1)\n\nThe writer's reading, not the user's words: read whole files\n`,
		);
	},
);

test.each([
	'User said: "Never push to main."',
	"- *Never push to main.* — user, first message",
	"> Never push to main. — said at the start",
	'| "Never push to main." | user |',
])("the rule in the annotated line %j is pinned", (line) => {
	const { pinned, unverified } = pinRules(line, createTypedMessages("Fix the old parser. Never push to main."));
	expect([pinned.map(({ text }) => text), unverified]).toEqual([["Never push to main."], []]);
});

test("a quoted phrase pins no sentence, and an annotated permission is not carried", () => {
	const messages = createTypedMessages("Fix the old parser. You may push.");
	expect(pinRules('Always keep "the old parser" working', messages).pinned).toEqual([]);
	expect(verifyPermissions('Used up: "You may push."', messages).allowed).toEqual([]);
});
