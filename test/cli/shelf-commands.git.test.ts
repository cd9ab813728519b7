import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, watch } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commitAll, createDocument, createTestHome, FAKE_TOKEN, ID_PATTERN, saveDocument } from "../shelf/support.ts";
import { runCli, runCliJson, runCliProcess, startCli } from "../support/cli.ts";
import { writeFixture } from "../support/home.ts";

test("save, list, show, take and release update and print a handoff's status", async () => {
	const home = createTestHome();
	const saveResult = await runCli(home, ["save", writeFixture(join(home.root, "notes.md"), createDocument())]);
	const id = saveResult.stdout.trim();
	expect(id).toMatch(ID_PATTERN);
	expect((await runCli(home, ["list"])).stdout).toBe(`${id}  just now: Add retries to the uploader.\n`);
	expect(await runCli(home, ["take", id.slice(9, 15).toUpperCase()])).toEqual({
		stdout: createDocument(),
		stderr: "",
		status: 0,
	});
	expect(await runCliJson(home, ["list"])).toEqual([]);
	expect(await runCliJson(home, ["list", "--all"])).toMatchObject([{ id, status: "claimed" }]);
	expect(await runCliJson(home, ["release", id])).toMatchObject({ id, status: "waiting" });
	const { stdout } = await runCli(home, ["show", id]);
	expect(stdout).toMatch(/Status: waiting\n.*saved by .*claimed by Test User <user@example.com> at .*released by/s);
	expect(stdout).toContain(createDocument());
});

test("save accepts a BOM and CRLF, masks secrets and writes owner-only files", async () => {
	const home = createTestHome();
	const windowsDocument =
		`\uFEFF# Uploader ${FAKE_TOKEN}\n\n${createDocument(`Use ${FAKE_TOKEN}.\u001b[2J`)}`.replaceAll("\n", "\r\n");
	const id = await saveDocument(home, windowsDocument);
	expect(await runCliJson(home, ["take", id])).toMatchObject({
		title: "Uploader [masked]",
		document: `# Uploader [masked]\n\n${createDocument("Use [masked].")}`,
	});
	for (const name of readdirSync(home.dataDirectory, { recursive: true })) {
		const stats = statSync(join(home.dataDirectory, name));
		expect(stats.mode & 0o777, name).toBe(stats.isDirectory() ? 0o700 : 0o600);
		if (stats.isFile()) expect(readFileSync(join(home.dataDirectory, name), "utf8")).not.toContain(FAKE_TOKEN);
	}
});

test("invalid arguments or input exit with a specific error and save nothing", async () => {
	const home = createTestHome();
	const incompleteDocument = createDocument().replace("## Journey", "").replace("## Open questions", "");
	for (const [args, input, status, message] of [
		[["save", "-"], incompleteDocument, 1, "lacks 2 sections: Journey, Open questions."],
		[["save", "-"], Buffer.from(createDocument("é"), "latin1"), 1, "not UTF-8"],
		[["save", "-"], "x".repeat(3_000_000), 1, "too large"],
		[["save", "absent.md"], "", 1, "absent.md cannot be read"],
		[["take", "../../config"], "", 1, 'no handoff "../../config"'],
		[["show", "20200101-00000000"], "", 1, "no handoff 20200101-00000000"],
		[["view", "--limit", "all"], "", 2, "positive integer"],
		[["take"], "", 1, "No handoff"],
		[["rm"], "", 2, "missing required argument 'ID'"],
		[["completion", "csh"], "", 2, "bash, zsh, fish"],
		[["lsit"], "", 2, /Did you mean list\?\)\npi-handoff --help lists the commands.\n$/],
		[["help", "lsit"], "", 2, "Did you mean list?"],
		[["list", "--every"], "", 2, /unknown option '--every'.*--all/s],
		[["constructor"], "", 2, "unknown command"],
	]) {
		const result = await runCli(home, args, { input });
		expect(result, args.join(" ")).toMatchObject({ status, stdout: "" });
		expect(result.stderr).toMatch(message);
	}
	expect(await runCliJson(home, ["list", "--all"])).toEqual([]);
});

test("--help lists the commands and their options", async () => {
	const home = createTestHome();
	const { stdout, status } = await runCliProcess(home, ["--help"]);
	expect(status).toBe(0);
	expect(stdout).toMatch(/list.*show.*<ID>.*save.*\[FILE\].*take.*\[ID\].*release.*<ID>.*send.*<ID> <WHO>.*view.*mcp/s);
	expect((await runCli(home, ["send", "--help"])).stdout).toMatch(/--note <TEXT>.*--yes/s);
	expect(await runCli(home, ["help", "send"])).toEqual(await runCli(home, ["send", "--help"]));
	expect(await runCli(home, ["help"])).toEqual(await runCli(home, ["--help"]));
});

test("take without an id lists several waiting handoffs, and takes a single one", async () => {
	const home = createTestHome();
	const [olderId, newerId] = [await saveDocument(home), await saveDocument(home)];
	expect(await runCli(home, ["take"])).toMatchObject({
		status: 1,
		stderr: expect.stringMatching(new RegExp(`2 handoffs are waiting.*\n${newerId} .*\n${olderId} `)),
	});
	await runCliJson(home, ["take", newerId]);
	expect(await runCli(home, ["take"])).toMatchObject({
		stdout: createDocument(),
		stderr: expect.stringContaining(olderId),
	});
});

test("a handoff is listed in worktrees and clones of its project, and take rejects other repositories", async () => {
	const home = createTestHome();
	commitAll(home, { "src/a.js": "a" });
	commitAll(home, { "src/a.js": "b" });
	const id = await saveDocument(home);
	const [worktree, clone, otherRepository] = ["worktree", "clone", "other"].map((name) => join(home.root, name));
	home.git("worktree", "add", worktree);
	home.git("clone", home.project, clone);
	home.git("init", otherRepository);
	for (const cwd of [join(home.project, "src"), worktree, clone]) {
		expect(await runCliJson(home, ["list"], { cwd })).toMatchObject([{ id }]);
	}
	expect(await runCliJson(home, ["list"], { cwd: otherRepository })).toEqual([]);
	const takeResult = await runCli(home, ["take", id], { cwd: otherRepository });
	expect(takeResult).toMatchObject({ status: 1, stderr: expect.stringContaining(`Take it in ${home.project}.`) });
	expect((await runCliJson(home, ["show", id])).status).toBe("waiting");
});

test("save, list and take work outside a git repository", async () => {
	const home = createTestHome();
	rmSync(join(home.project, ".git"), { recursive: true });
	const id = await saveDocument(home);
	expect(await runCliJson(home, ["list"], { cwd: home.agentDir })).toEqual([]);
	expect(await runCliJson(home, ["take", id])).toMatchObject({ id, status: "claimed" });
});

test("list warns about corrupt handoff files and invalid settings, and prints the valid handoffs", async () => {
	const home = createTestHome();
	const id = await saveDocument(home);
	writeFixture(join(home.dataDirectory, "shelf/handoffs/20200101-00000001.json"), "{");
	writeFixture(join(home.dataDirectory, "shelf/handoffs/20200101-00000002.json"), { version: 2 });
	writeFixture(join(home.dataDirectory, "config.json"), "{,");
	const { stdout, stderr } = await runCli(home, ["list"]);
	expect(stdout).toContain(id);
	expect(stderr).toMatch(/00000001.json cannot be read.*version 2; update.*config.json:1:2/s);
});

test("one of 50 concurrent take processes succeeds, and the others print the claimant and the time", async () => {
	const home = createTestHome();
	const id = await saveDocument(home);
	const claimantHomes = Array.from({ length: 50 }, (_, index) => ({
		...home,
		env: { ...home.env, GIT_AUTHOR_EMAIL: `racer${index}@example.com` },
	}));
	const results = await Promise.all(claimantHomes.map((claimantHome) => runCliProcess(claimantHome, ["take", id])));
	expect(results.filter(({ status }) => status === 0).map(({ stdout }) => stdout)).toEqual([createDocument()]);
	const winnerIndex = results.findIndex(({ status }) => status === 0);
	const { events } = await runCliJson(home, ["show", id]);
	expect(events).toHaveLength(2);
	const expectedClaimDetails = `<racer${winnerIndex}@example.com> at ${events[1].at.slice(0, 19).replace("T", " ")}`;
	expect(results.filter(({ stdout, stderr }) => stdout === "" && stderr.includes(expectedClaimDetails))).toHaveLength(
		49,
	);
});

test("killing take during its write leaves a valid status, and release makes the handoff available", async () => {
	const home = createTestHome();
	const id = await saveDocument(home);
	const eventsDirectory = join(home.dataDirectory, "shelf/events");
	mkdirSync(eventsDirectory);
	const takeProcess = startCli(home, ["take", id]);
	const watcher = watch(eventsDirectory, () => takeProcess.kill("SIGKILL"));
	await once(takeProcess, "close");
	watcher.close();
	expect(["waiting", "claimed"]).toContain((await runCliJson(home, ["show", id])).status);
	await runCliJson(home, ["release", id]);
	expect((await runCli(home, ["take", id])).stdout).toBe(createDocument());
});

test("take releases its claim if writing the document to stdout fails", async () => {
	const home = createTestHome();
	const id = await saveDocument(home);
	const takeProcess = startCli(home, ["take", id]);
	takeProcess.stdout.destroy();
	expect((await once(takeProcess, "close"))[0]).toBe(1);
	expect((await runCliJson(home, ["show", id])).events.map(({ type }) => type)).toEqual([
		"saved",
		"claimed",
		"released",
	]);
});

test("view writes an HTML page with each handoff's status, author, events, chain and escaped document", async () => {
	const home = createTestHome();
	const firstId = await saveDocument(home, createDocument("The **first** step."));
	await runCliJson(home, ["take", firstId]);
	const markupDocument = createDocument('<img src=x onerror="alert(1)"> </details><script>alert(2)</script>');
	const secondId = await saveDocument(home, markupDocument, "--parent", firstId, "--title", "<b>Second</b>");
	const page = readFileSync((await runCli(home, ["view"])).stdout.trim(), "utf8");
	expect(page).toContain(`<article id="${firstId}" data-status="claimed">`);
	expect(page).toContain(`<article id="${secondId}" data-status="waiting">`);
	expect(page).toContain("claimed by Test User &lt;user@example.com&gt; at ");
	expect(page).toContain(`handoff <a href="#${firstId}">`);
	expect(page).toContain("The <strong>first</strong> step.");
	expect(page).toContain("&lt;script&gt;alert(2)&lt;/script&gt;");
	expect(page).not.toMatch(/<img|<b>|<script>alert|https?:/);
	const limitedPage = (await runCli(home, ["view", "--limit", "1", "--out", "-"])).stdout;
	expect(limitedPage.match(/<article id="(.*?)"/g)).toEqual([`<article id="${secondId}"`]);
	expect(limitedPage).toContain("The newest 1 are here");
});
