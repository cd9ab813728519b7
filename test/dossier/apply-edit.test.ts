// Tests how an edit of the dossier text changes the record's rules and user messages.
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { applyDossierEdit } from "../../src/dossier/apply-edit.ts";
import { getWordKeys } from "../../src/utils/text.ts";
import { createTypedMessages } from "../support/user-messages.ts";

const USER_MESSAGES = createTypedMessages(
	"Fix it. Never push to main.",
	"Not on Fridays.\nThe key is x9-Tr0ub4dor\nThanks.",
	"密码是芝麻开门，请登录。",
);
const RULE = {
	...USER_MESSAGES[0],
	text: "Never push to main.",
	later: [{ ...USER_MESSAGES[1], text: "Not on Fridays." }],
};
const RECORD = {
	version: 1,
	places: 3,
	words: USER_MESSAGES,
	rules: [RULE],
	unpinned: [],
	commands: [{ id: "c", command: "login x9-Tr0ub4dor" }],
};
const DOSSIER = `### Rules
> Never push to main. (message #1)

> later the user said: Not on Fridays. (message #2)

- [unverified] Always use tabs. (not the user's words)

### Decisions
Decided: you should not deploy today.

### The user's words
- #1 Fix it. Never push to main.
- #2
\`\`\`
${USER_MESSAGES[1].text}
\`\`\`
- #3 ${USER_MESSAGES[2].text}
`;
const applyReplacement = (searchValue, replacement) =>
	applyDossierEdit({ carried: RECORD, decoratedTexts: [] }, DOSSIER, DOSSIER.replace(searchValue, replacement), 1)
		.record;
const collectTexts = (items) => items.flatMap(({ text, later = [] }) => [text, ...collectTexts(later)]);
const [RULE_TEXTS, MESSAGE_TEXTS] = [collectTexts([RULE]), collectTexts(USER_MESSAGES)];

test.each([
	["only line endings", /\n/g, "\r\n", RULE_TEXTS, MESSAGE_TEXTS],
	["a rule", /> Never.*\n\n> later.*/, "", [], MESSAGE_TEXTS],
	["an amendment", /> later.*/, "", [RULE.text], MESSAGE_TEXTS],
	["a rule's wording", "main. (m", "main or dev. (m", ["Never push to main or dev.", RULE_TEXTS[1]], MESSAGE_TEXTS],
	["a message, but not its rule", /- #1.*\n/, "", RULE_TEXTS, MESSAGE_TEXTS.slice(1)],
	["a line of a message", /The key.*\n/, "", RULE_TEXTS, MESSAGE_TEXTS.with(1, "Not on Fridays.\nThanks.")],
	["Chinese text", "芝麻开门", "", RULE_TEXTS, MESSAGE_TEXTS.with(2, "密码是，请登录。")],
	["words out of the notes", "should not deploy", "should deploy", RULE_TEXTS, MESSAGE_TEXTS],
	[
		"words into a sentence of the notes",
		"deploy today.",
		"deploy today or on Fridays.",
		RULE_TEXTS,
		[...MESSAGE_TEXTS, "Decided: you should not deploy today or on Fridays."],
	],
	["a line break in the notes", "should not deploy", "should not\ndeploy", RULE_TEXTS, MESSAGE_TEXTS],
	[
		"a note into a rule",
		/^(### Rules\n)([\s\S]*)Decided.*/,
		"$1Never should you deploy today.\n$2",
		[...RULE_TEXTS, "Never should you deploy today."],
		[...MESSAGE_TEXTS, "Never should you deploy today."],
	],
	[
		"a sentence appended to the notes",
		"today.",
		"today. Ask Bo first.",
		RULE_TEXTS,
		[...MESSAGE_TEXTS, "Ask Bo first."],
	],
	[
		"an unverified rule",
		/- \[unverified.*/,
		"Always use tabs.",
		[...RULE_TEXTS, "Always use tabs."],
		[...MESSAGE_TEXTS, "Always use tabs."],
	],
	[
		"a list of rules",
		"### Rules\n",
		"### Rules\nNever:\n- rebase\n- squash\n\n",
		[...RULE_TEXTS, "Never:\n- rebase\n- squash"],
		[...MESSAGE_TEXTS, "Never:\n- rebase\n- squash"],
	],
])(
	"applyDossierEdit updates only the affected rules and messages after editing %s",
	(_, searchValue, replacement, expectedRules, expectedMessages) => {
		const record = applyReplacement(searchValue, replacement);
		expect([collectTexts(record.rules), collectTexts(record.words)]).toEqual([expectedRules, expectedMessages]);
	},
);

test("applyDossierEdit removes a secret that was deleted from a message from the whole record", () => {
	expect(JSON.stringify(applyReplacement(/The key.*\n/, ""))).not.toContain("Tr0ub4dor");
});

test("applyDossierEdit adds no user message when the same words are deleted from a message and from the notes", () => {
	const dossier = DOSSIER.replace("Decided: you should not deploy today.", "Push to main.");
	const edited = dossier.replaceAll(" main.\n", ".\n");
	expect(applyDossierEdit({ carried: RECORD, decoratedTexts: [] }, dossier, edited, 1).record.words).toHaveLength(
		USER_MESSAGES.length,
	);
});

test("applyDossierEdit never attributes model text to the user, for any deleted range", async () => {
	const offsetArbitrary = fc.nat(DOSSIER.length);
	const knownKeys = new Set(getWordKeys(`${DOSSIER} deleted masked`));
	await fc.assert(
		fc.property(offsetArbitrary, offsetArbitrary, (firstOffset, secondOffset) => {
			const [start, end] = [firstOffset, secondOffset]
				.map((offset) => DOSSIER.lastIndexOf(" ", offset) + 1)
				.sort((a, b) => a - b);
			const { words, rules } = applyDossierEdit(
				{ carried: RECORD, decoratedTexts: [] },
				DOSSIER,
				DOSSIER.slice(0, start) + DOSSIER.slice(end),
				1,
			).record;
			expect(getWordKeys(collectTexts([...words, ...rules]).join(" ")).filter((key) => !knownKeys.has(key))).toEqual(
				[],
			);
			expect(collectTexts(words).join(" ")).not.toMatch(/deploy|today/);
		}),
		{ seed: 11, numRuns: 300 },
	);
});
