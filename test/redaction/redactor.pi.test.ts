import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { TUNED_FORMS } from "../../bench/masking/sets.ts";
import { KnownSecrets } from "../../src/redaction/known-secrets.ts";
import { commitFiles, handOffAndGetRecord, setupAfterReplies } from "../record/support.ts";
import { writeFixture } from "../support/home.ts";
import { createBashCall } from "../support/model.ts";
import { createNotesScript, getDossierSection, resumeSession } from "../support/scenarios.ts";
import { runLookups } from "../support/user-messages.ts";

describe("secret masking in Pi", () => {
	test("a password that is an ordinary word is masked only where it is used as a password", async () => {
		const rule = "Never drop the postgres database.";
		const environment = await resumeSession(
			(session) =>
				session
					.addToolCall("read", { path: "postgres/db.ts" }, "postgres://postgres:postgres@db\nprivateKey: Uint8Array")
					.addUserMessage(`${rule} Keep it a Uint8Array.`)
					.addAssistantMessage("ok"),
			{ script: createNotesScript({ Rules: `> ${rule}` }) },
		);
		const dossier = await handOffAndGetRecord(environment.pi, "/sh");
		expect(getDossierSection(dossier, "Rules")).toContain(rule);
		expect(dossier).toMatch(/Keep it a Uint8Array\..*postgres\/db\.ts/s);
		const searchResult = await runLookups(environment, { action: "search", query: "privateKey" });
		expect(searchResult).toMatch(/postgres:\/\/postgres:\[masked\]@db.*privateKey: Uint8Array/s);
	});

	test("secrets in the benchmark's formats are masked in the dossier", async () => {
		const forms = TUNED_FORMS.secrets.filter(([, value]) => !value.includes("{") && /\d/.test(value)).slice(0, 25);
		const values = forms.map((_, index) => `Zq${index}vK!r8Wm${index}x`);
		const { pi } = await resumeSession((session) => {
			for (const [index, [text]] of forms.entries())
				session.addUserMessage(text.replace("§", values[index])).addAssistantMessage("ok");
		});
		const dossier = await handOffAndGetRecord(pi);
		expect(dossier.split("[masked]").length).toBeGreaterThan(forms.length);
		expect(values.filter((value) => dossier.includes(value))).toEqual([]);
	});

	test("a password seen in tool arguments, ! output or an earlier hop is masked when it recurs without context", async () => {
		const secrets = ["Argu7mentPw91", "Bang8outputPw2", "Tool5fieldPw33"];
		const { pi, home } = await setupAfterReplies([
			createBashCall(`DB_PASSWORD=${secrets[0]} true`),
			{ tool: { name: "log_in", input: { user: "ada", password: secrets[2] } } },
		]);
		await pi.sendRpc({ type: "bash", command: "echo DB_PASSWORD=Bang8$(echo output)Pw2" });
		const sessionContents = [];
		for (const hop of [1, 2, 3]) {
			await pi.promptAndWait(`Hop ${hop}: try ${secrets.join(" or ")} there.`);
			await pi.runCommand("/sh --now --save", /^Saved/);
			expect(await handOffAndGetRecord(pi)).toContain(`Hop ${hop}: try [masked] or [masked] or [masked] there.`);
			sessionContents.push(readFileSync((await pi.getState()).sessionFile, "utf8"));
		}
		const shelfContents = globSync(join(home.dataDirectory, "shelf/**/*.*")).map((file) => readFileSync(file, "utf8"));
		for (const secret of secrets) expect([...sessionContents, ...shelfContents].join()).not.toContain(secret);
	});

	test("a file with a password from an earlier hop is excluded from the patch, and no fingerprint is pushed", async () => {
		const { pi, home } = await setupAfterReplies([createBashCall("DB_PASSWORD=Argu7mentPw91 true")], (home) => {
			commitFiles(home, { "a.js": "1", "b.js": "1" });
			home.git("init", "--bare", join(home.root, "remote"));
			home.git("remote", "add", "origin", join(home.root, "remote"));
			writeFixture(join(home.dataDirectory, "config.json"), { projects: { [home.project]: { teamRemote: "origin" } } });
			return { answer: () => ({ confirmed: true }) };
		});
		await handOffAndGetRecord(pi);
		await pi.promptAndWait("Go on.");
		writeFixture(join(home.project, "a.js"), "connect('Argu7mentPw91')");
		expect(await pi.runCommand("/sh --now --to bob@example.com", /^Sent/)).toMatch(/a\.js.*secret/);
		const pushedObjects = home.git("-C", join(home.root, "remote"), "cat-file", "--batch-all-objects", "--batch");
		expect(pushedObjects).toContain("Go on.");
		expect(pushedObjects).not.toContain("Argu7mentPw91");
		expect(pushedObjects).not.toContain(new KnownSecrets().scanText("DB_PASSWORD=Argu7mentPw91").getFingerprints()[0]);
	});

	test("the read action masks a log with 40,000 distinct tokens", async () => {
		const formatLogLine = (_, index) => `GET /a?page_token=Qx${index}z7Kp2&access_token=Wd${index}r9Tk4Lm`;
		const log = Array.from({ length: 40_000 }, formatLogLine).join("\n");
		const environment = await resumeSession((session) => session.addUserMessage(log).addAssistantMessage("ok"), {
			pi: { nodeFlags: [] },
		});
		await handOffAndGetRecord(environment.pi);
		expect(await runLookups(environment, { action: "read", id: "words" })).toContain(
			"page_token=Qx1z7Kp2&access_token=[masked]",
		);
	});
});
