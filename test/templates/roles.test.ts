import { expect, test } from "vitest";
import { compileTemplate } from "../../src/templates/compiler.ts";

test.each([
	[
		'{{#note "Task" role="note"}}{{/note}}',
		'expected role="NAME", with one of rules, permissions, decisions, findings, plan',
	],
	['{{#note "Allowed" role="rules"}}{{/note}}', 'the title "Allowed" always has the role "permissions"'],
	[
		'{{#note "Rules"}}{{/note}}{{#note "Regeln" role="rules"}}{{/note}}',
		'the note "Rules" already has the role "rules"',
	],
])("compileTemplate rejects %s", (source, problem) => {
	expect(() => compileTemplate(source, "mine.hbs")).toThrow(`mine.hbs:1: ${problem}.`);
});
