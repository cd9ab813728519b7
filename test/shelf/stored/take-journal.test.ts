import { readFileSync, renameSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runCli } from "../../support/cli.ts";
import { writeFixture } from "../../support/home.ts";
import { readCheckoutState } from "../checkout-state.ts";
import { commitAll, createTestHome, saveDocument, writeProjectFile } from "../support.ts";

test("release rolls back a version 1 journal from a take that was killed before a reboot", async () => {
	const home = createTestHome();
	// Fixed dates give the commit the hash that the journal names.
	home.env.GIT_AUTHOR_DATE = home.env.GIT_COMMITTER_DATE = "2027-01-04T09:30:00Z";
	commitAll(home, { "upload.js": "one\n", "retry.js": "two\n" });
	const id = await saveDocument(home);
	const stateBefore = readCheckoutState(home);

	const ownerId = "4242-1000-0123456789ab";
	const directory = join(home.project, `.git/pi-handoff-take.${id}.${ownerId}`);
	writeFixture(join(directory, "journal.json"), readFileSync(join(import.meta.dirname, "take-journal.json")));
	writeProjectFile(
		home,
		".git/index.lock",
		`Locked by pi-handoff take (${ownerId}). If it was killed, run: pi-handoff release ${id}`,
	);
	// The kill came after both removals and the first of two additions.
	writeFixture(join(directory, "files/staged/lib/.keep"), "");
	writeFixture(join(directory, "files/staged/retry.js"), "changed\n");
	for (const [index, file] of ["retry.js", "upload.js"].entries())
		renameSync(join(home.project, file), join(directory, `files/removed-${index}`));
	utimesSync(writeProjectFile(home, "lib/new.js", "new\n"), 1_799_440_000, 1_799_440_000);

	expect((await runCli(home, ["release", id])).stdout).toContain("were undone");
	expect(readCheckoutState(home)).toEqual(stateBefore);
});
