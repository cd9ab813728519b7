// Checks whether the team knows the address that a handoff is sent to.

import { queryGit } from "../../git/exec.ts";
import { isCurrentUser, type ShelfContext } from "../context.ts";
import type { GitStore } from "../git-store.ts";
import { resolveRecipient } from "../identity.ts";

/**
 * Resolves to a warning if `address`, in lower case, is neither the user's, an author's in the git log, nor that of
 * anyone who has acted on the team's shelf. It suggests the one author that the part before the `@` matches.
 */
export async function describeUnknownRecipient(
	context: ShelfContext,
	teamStore: GitStore,
	address: string,
): Promise<string | undefined> {
	const { cwd } = context;
	const logArgs = ["log", "--max-count=1", "--format=%H", "--no-show-signature", "--fixed-strings", "-i"];
	const findCommit = (mailmapFlag: string) =>
		queryGit(cwd, ...logArgs, mailmapFlag, `--author=<${address}>`, "--branches", "--remotes", "HEAD", "--");
	const hasActed = () =>
		teamStore.listCached().some(({ events }) => events.some(({ by }) => by.email.toLowerCase() === address));
	if (isCurrentUser(context, address) || (await findCommit("--use-mailmap"))) return undefined;
	if ((await findCommit("--no-use-mailmap")) || hasActed()) return undefined;
	const suggestion = await resolveRecipient(`@${address.split("@")[0]}`, cwd).catch(() => undefined);
	const question = suggestion ? `Did you mean ${suggestion}?` : "Check it for a typo.";
	return `${address} is in neither the git log nor the team's shelf. ${question}`;
}
