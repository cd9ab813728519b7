// Tests that the frozen shelves and remotes in this directory remain readable.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Redactor } from "../../../src/redaction/redactor.ts";
import { LocalStore } from "../../../src/shelf/local-store.ts";
import { runCli, runCliJson } from "../../support/cli.ts";
import { writeFixture } from "../../support/home.ts";
import { createDocument, createTestHome } from "../support.ts";
import { restoreFixture } from "./support.ts";

test("a shelf and remote from release 0.1.0 are read completely, and support take and release", async () => {
	const { ids, shelf, sender, recipient, remote } = restoreFixture("0.1.0");
	const handoffsById = Object.fromEntries(
		(await runCliJson(sender, ["list", "--all"])).map((handoff) => [handoff.id, handoff]),
	);
	const readRemoteMetadata = (id) => JSON.parse(remote.git(["show", `refs/handoffs/${id}:handoff.json`]));
	const readLocalMetadata = (id, ...eventNumbers) => {
		const saved = JSON.parse(shelf[`handoffs/${id}.json`]);
		const events = eventNumbers.map((number) => JSON.parse(shelf[`events/${id}.${number}.json`]).event);
		return { ...saved, events: [...saved.events, ...events] };
	};
	expect(handoffsById).toMatchObject({
		[ids.claimed]: { ...readLocalMetadata(ids.claimed, 1), status: "claimed" },
		[ids.released]: { ...readLocalMetadata(ids.released, 1, 2), status: "waiting", parent: ids.claimed },
		[ids.fromPi]: { ...readLocalMetadata(ids.fromPi), status: "waiting" },
		[ids.taken]: { ...readRemoteMetadata(ids.taken), status: "claimed" },
		[ids.sent]: { ...readRemoteMetadata(ids.sent), status: "waiting", note: "Over to you" },
	});
	expect((await runCli(sender, ["take", ids.released])).stdout).toBe(createDocument("Port the exporter."));
	expect((await runCli(recipient, ["take", ids.sent, "--yes"])).stdout).toContain(createDocument("Add retries."));
	expect(readFileSync(join(recipient.project, "upload.js"), "utf8")).toBe("retried\n");
	expect((await runCliJson(sender, ["release", ids.taken])).status).toBe("waiting");
});

test("format 1.1 is read completely: threads, every status, commits and known secrets", async () => {
	const { ids, sender, recipient, remote } = restoreFixture("version-1.1");
	const handoffsById = Object.fromEntries(
		(await runCliJson(sender, ["list", "--all"])).map((handoff) => [handoff.id, handoff]),
	);
	const statuses = {
		plain: "waiting",
		declined: "declined",
		continued: "claimed",
		successor: "waiting",
		commits: "waiting",
	};
	for (const [name, status] of Object.entries(statuses)) {
		const metadata = JSON.parse(remote.git(["show", `refs/handoffs/${ids[name]}:handoff.json`]));
		expect(handoffsById[ids[name]]).toMatchObject({ ...metadata, status });
	}
	expect(handoffsById[ids.done]).toMatchObject({ status: "done", events: [{}, { text: "Start with the tests." }, {}] });
	expect(await runCliJson(sender, ["news"])).toEqual([]);
	const redactor = new Redactor().addFingerprints(
		new LocalStore(sender.dataDirectory).readSecretFingerprints(ids.done),
	);
	expect(redactor.redactText("Use Tr0ub4dor-x9")).toBe("Use [masked]");
	expect((await runCliJson(recipient, ["take", ids.commits, "--yes"])).document).toContain("Which caller?");
	expect(recipient.git("log", "-1", "--format=%s")).toBe("Retry once");
	expect(readFileSync(join(recipient.project, "upload.js"), "utf8")).toBe("retried\n");
});

test("LocalStore treats an empty .applied file as the marker of an applied patch", () => {
	const { dataDirectory } = createTestHome();
	writeFixture(join(dataDirectory, "shelf/patches/20270104-72466955.applied"), "");
	const store = new LocalStore(dataDirectory);
	expect(["20270104-72466955", "20270104-df0153a0"].map((id) => store.wasApplied(id))).toEqual([true, false]);
});
