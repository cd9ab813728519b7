import { join } from "node:path";
import { expect, test } from "vitest";
import { createTeam, ID_PATTERN, readRemoteObjects } from "../shelf/support.ts";
import { runCliJson } from "../support/cli.ts";
import { writeFixture } from "../support/home.ts";
import { createNotesScript, startWithPrompt } from "../support/scenarios.ts";
import { getSectionQuotes, handOffAndGetDossier } from "../support/user-messages.ts";

const PERMISSION = "You may push to main.";
const PARTS = "## Journey\n## Current state\n## What's left\n## Open questions\n";

test.each([
	["Allowed (quotes)", ""],
	["Grants", 'role="permissions"'],
])(
	"the permissions under the title %s are verified, and reach neither another tool nor a teammate",
	async (title, role) => {
		const environment = await startWithPrompt({
			prompt: `Build the parser.\n\n${PERMISSION}`,
			script: createNotesScript({ [title]: `> ${PERMISSION}\n> You may drop the database.` }),
		});
		const { pi, home } = environment;
		const { remote } = createTeam(home);
		const template = `## Start & intent\n{{#note "${title}" ${role}}}Quotes.{{/note}}\n${PARTS}`;
		writeFixture(join(home.dataDirectory, "templates/mine.hbs"), template);
		const [id] = ID_PATTERN.exec(await pi.runCommand("/sh --template mine --save Finish it", /^Saved|:\d+:/));
		expect((await runCliJson(home, ["take", id])).document).not.toContain(PERMISSION);
		await runCliJson(home, ["send", id, "@reviewer", "--yes"]);
		expect(readRemoteObjects(remote)).not.toContain(PERMISSION);
		const dossier = await handOffAndGetDossier(environment, "/sh --template mine");
		expect(getSectionQuotes(dossier, RegExp.escape(title))).toEqual([`${PERMISSION} (message #1)`]);
		expect(await handOffAndGetDossier(environment, "/sh --now")).not.toContain("drop the database");
	},
);

test("a note with the role of rules pins them, and a rule added under its title is pinned too", async () => {
	const environment = await startWithPrompt({
		prompt: "Build the parser. Never push.",
		script: createNotesScript({ Regeln: "> Never push." }),
	});
	writeFixture(
		join(environment.home.dataDirectory, "templates/mine.hbs"),
		'{{#note "Regeln" role="rules"}}Quotes.{{/note}}',
	);
	environment.pi.answer = ({ prefill }) => ({ value: `${prefill}\nAlways use tabs.` });
	expect(await handOffAndGetDossier(environment, "/handoff --template mine")).not.toContain("### Rules");
	expect(getSectionQuotes(await handOffAndGetDossier(environment, "/sh --now"), "Rules")).toEqual([
		"Never push. (message #1)",
		"Always use tabs. (message #2)",
	]);
});

test("without the userWords block, the last exchange has the last message instead of its number", async () => {
	const prompt = `Build the parser, ${"and then test it ".repeat(8)}twice.`;
	const environment = await startWithPrompt({ prompt });
	writeFixture(join(environment.home.dataDirectory, "templates/mine.hbs"), "{{> lastExchange}}");
	expect(await handOffAndGetDossier(environment, "/sh --template mine")).toContain(`User: ${prompt}\n`);
});
