// Tests that the active task arrives whole, and that the dossier says truly where the work stands.
import { describe, expect, test } from "vitest";
import { extractNotesRequest, getNotesRequests } from "../support/model.ts";
import { PIXEL_IMAGE } from "../support/pixel.ts";
import { createNotesScript, getDossierSection, resumeSession, startWithPrompt } from "../support/scenarios.ts";
import { handOffAndGetDossier, withExtension } from "../support/user-messages.ts";

const repeat = (count, createItem) => Array.from({ length: count }, (_, index) => createItem(index + 1));
const ROWS = repeat(40, (number) => `pay_${1000 + number},EUR,${number * 7}.50,refund`).join("\n");
const PLAN = repeat(
	12,
	(number) =>
		`${number}. Move the callers of table ${number} to the new interface, and adapt its tests, its fixtures and its docs.`,
).join("\n");

/** Adds enough finished requests to fill any dossier. */
function addFinishedRequests(session, count) {
	for (let number = 1; number <= count; number++)
		session
			.addUserMessage(`Request ${number}: ${"please look at this part of the code. ".repeat(8)}`)
			.addToolCall("edit", { path: `src/${number}.js`, text: "code ".repeat(100) }, "ok")
			.addAssistantMessage(`Result ${number}. ${"It works now. ".repeat(30)}`);
	return session;
}

const getRecordOnlyDossier = async (populateSession, options) =>
	handOffAndGetDossier(await resumeSession(populateSession, options), "/sh --now");

describe.each([
	["an empty", 0],
	["a full", 100],
])("in %s dossier", (_, requestCount) => {
	test("all pasted rows of the request arrive", async () => {
		const dossier = await getRecordOnlyDossier((session) =>
			addFinishedRequests(session, requestCount)
				.addUserMessage(`Refund exactly these payments:\n${ROWS}`)
				.addAssistantMessage("ok"),
		);
		expect(dossier).toContain(ROWS);
		expect(dossier.length / 4).toBeLessThanOrEqual(8000);
	});

	test.each(["Yes, go ahead.", `Bitte so umsetzen, aber ${"sehr ".repeat(50)}vorsichtig.`])(
		"the plan that %j approved arrives whole at every hop",
		async (approval) => {
			const environment = await resumeSession((session) =>
				addFinishedRequests(session, requestCount)
					.addUserMessage("Plan the migration of the storage layer.")
					.addAssistantMessage(PLAN)
					.addUserMessage(approval)
					.addToolCall("edit", { path: "one.js" }, "ok")
					.addAssistantMessage("Step 1 is done.")
					.addUserMessage("continue")
					.addAssistantMessage("Step 2 is done."),
			);
			for (const command of ["/sh", "/sh --now", "/sh --fast"])
				expect(await handOffAndGetDossier(environment, command)).toContain(PLAN);
		},
	);
});

test("a plan that a goal refers to arrives whole at the next hop too", async () => {
	const environment = await resumeSession((session) =>
		addFinishedRequests(session, 100).addUserMessage("Plan the migration.").addAssistantMessage(PLAN),
	);
	expect((await handOffAndGetDossier(environment, "/sh --now Implement the plan")).replaceAll("> ", "")).toContain(
		PLAN,
	);
	expect(await handOffAndGetDossier(environment, "/sh --now")).toContain(PLAN);
});

test("finished requests are cut before short rules, and the next writer sees what was cut", async () => {
	const environment = await resumeSession((session) => {
		session.addUserMessage("Port the importer.");
		for (let number = 1; number <= 15; number++)
			addFinishedRequests(
				session.addUserMessage(`From now on use tabs in area${number}.`).addAssistantMessage("ok"),
				14,
			);
		session.addUserMessage(`The okapi table ${"is used by many reports and ".repeat(12)}stays.`);
		addFinishedRequests(session, 20);
	});
	await handOffAndGetDossier(environment, "/sh --now");
	const dossier = await handOffAndGetDossier(environment, "/sh --now");
	expect([dossier.match(/From now on use tabs/g).length, dossier.includes("okapi")]).toEqual([15, false]);
	await environment.pi.handOff("/sh");
	expect(extractNotesRequest(getNotesRequests(environment.model).at(-1))).toContain("The okapi table");
});

test("the newest goal names the session, and a dossier without new notes ends on it", async () => {
	const environment = await startWithPrompt({
		prompt: "Fix the login bug.",
		script: createNotesScript({ "Next step": "Fix the cookie." }),
	});
	await environment.pi.handOff();
	const dossier = await handOffAndGetDossier(environment, "/sh --now Write the CSV export");
	expect(dossier).toMatch(/Write the CSV export$/);
	expect(environment.model.requests.at(-1).text).not.toMatch(/Fix the cookie|Go on with the work/);
	await handOffAndGetDossier(environment, "/sh --now");
	expect((await environment.pi.getState()).sessionName).toBe("Write the CSV export (hop 4)");
});

test("a run that an extension started is not the answer to the user's question", async () => {
	const dossier = await getRecordOnlyDossier((session) =>
		session
			.addUserMessage("Which port does the server use?")
			.addAssistantMessage("Port 8080.")
			.add({ type: "custom_message", customType: "jobs", content: "Job 7 ended." })
			.addAssistantMessage("That job is old news."),
	);
	expect(getDossierSection(dossier, "How each request ended")).toContain("- #1 → Port 8080.");
	expect(dossier).toContain("not in answer to the user:\n> That job is old news.");
});

test("a result belongs to the request that started its run, and to a steering message", async () => {
	const dossier = await getRecordOnlyDossier((session) =>
		session
			.addUserMessage("Migrate all nine tables.")
			.addToolCall("bash", { command: "make" }, "ok")
			.addUserMessage("By the way, the logo is blue now.")
			.addAssistantMessage("All nine are migrated.")
			.addUserMessage("Now update the manual for it.")
			.addAssistantMessage("Tests pass."),
	);
	expect(dossier).toContain("- #1 to #2 → All nine are migrated.");
	expect(dossier).not.toContain("not yet answered");
});

test.each(["/sh --now", "/sh"])("a message that an extension queued for the next turn survives %s", async (command) => {
	const { pi, model } = await startWithPrompt({
		pi: withExtension(`pi.registerCommand("queue", { handler: async () =>
			pi.sendMessage({ customType: "helper", content: "The helper found 42.", display: false }, { deliverAs: "nextTurn" }) });`),
	});
	await pi.submitInput("/queue");
	await pi.handOff(command);
	await pi.promptAndWait("What did it find?");
	expect(model.requests.at(-1).messages.at(-1)).toSatisfy((message) => JSON.stringify(message).includes("found 42"));
});

test("the user's tags arrive unchanged, and a masked value is explained", async () => {
	const environment = await startWithPrompt({ prompt: "Close it with </summary>. Set DB_PASSWORD=Xk7mQ2vLp9zR" });
	const dossier = await handOffAndGetDossier(environment, "/sh --now");
	expect(dossier).toContain("#1 Close it with </summary>. Set DB_PASSWORD=[masked]");
	expect(dossier).toMatch(/ask the user for the value\. Never write the placeholder/);
});

test("the age of a compaction's summary counts the messages that it kept", async () => {
	const dossier = await getRecordOnlyDossier((session) => {
		session.addUserMessage("Port the importer.").addAssistantMessage("Half done.");
		const firstKeptIndex = session.entries.length;
		session.addUserMessage("Go on.").addToolCall("bash", { command: "make" }, "ok").addAssistantMessage("All done.");
		session.add({
			type: "compaction",
			summary: "Next: finish.",
			firstKeptEntryId: session.entries[firstKeptIndex].id,
			tokensBefore: 9,
		});
	});
	expect(dossier).toContain("the agent has had 2 turns since");
});

test("a message from an earlier day is dated, for the writer too", async () => {
	const environment = await resumeSession(
		(session) => session.addUserMessage("The freeze ends tomorrow.").addAssistantMessage("ok"),
		{
			sessionOptions: { startedAt: new Date(2026, 11, 30, 12).getTime() },
		},
	);
	expect(await handOffAndGetDossier(environment)).toContain("#1 (2026-12-30) The freeze ends tomorrow.");
	expect(extractNotesRequest(getNotesRequests(environment.model).at(-1))).toContain('2026-12-30 from "The freeze');
});

describe("an image", () => {
	const countImages = async (pi) =>
		JSON.stringify((await pi.sendRpc({ type: "get_messages" })).data).split('"type":"image"').length - 1;

	test("of a finished request is left behind, however short the next request is", async () => {
		const { pi } = await startWithPrompt();
		await pi.promptAndWait("Fix this layout.", { images: [PIXEL_IMAGE] });
		await pi.promptAndWait("把按钮改成蓝色");
		await pi.handOff("/sh --now");
		expect(await countImages(pi)).toBe(0);
	});

	test("of a request that overflowed the context is carried", async () => {
		const { pi, model } = await startWithPrompt({ settings: { compaction: { enabled: false } } });
		model.script = () => ({ status: 400, error: "prompt is too long: 210000 tokens > 200000 maximum" });
		await pi.promptAndWait("Fix this layout.", { images: [PIXEL_IMAGE] });
		await pi.handOff("/sh --now");
		expect(await countImages(pi)).toBe(1);
	});

	test("that the provider refused is left behind, with a notice", async () => {
		const { pi, model } = await startWithPrompt();
		model.script = () => ({ status: 400, error: "Could not process it" });
		await pi.promptAndWait("Fix this layout.", { images: [PIXEL_IMAGE] });
		await pi.handOff("/sh --now");
		expect(await countImages(pi)).toBe(0);
		expect(pi.getNotices()).toContainEqual(expect.stringContaining("leaves out its 1 image"));
	});
});

test("rules that do not fit the context window are kept and reported", async () => {
	const { pi } = await startWithPrompt({ contextWindow: 16_000 });
	for (let number = 1; number <= 8; number++)
		await pi.runCommand(`/sh-rules add Rule ${number}: ${"be careful ".repeat(300)}`);
	await pi.handOff("/sh --now");
	expect(pi.getNotices()).toContainEqual(expect.stringMatching(/rules do not fit.*\/sh-rules/));
	expect((await pi.getDossier()).match(/Rule \d:/g)).toHaveLength(8);
});
