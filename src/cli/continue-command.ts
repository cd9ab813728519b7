// The `continue` command: saves the project's newest session and starts an agent on it.

import { supersedeEarlierSaves } from "../shelf/actions/supersede.ts";
import type { ShelfContext } from "../shelf/context.ts";
import { shelveWithoutNotes } from "../takeover/build-dossier.ts";
import {
	createTitleFormatter,
	describeSession,
	findNewestSession,
	openSessionSource,
} from "../takeover/import-session.ts";
import { AGENT_PROGRAMS } from "../transcript/registry.ts";
import type { AgentProgram } from "../transcript/types.ts";
import { claimHandoff } from "./shelf-commands.ts";
import { writeStderr } from "./terminal.ts";
import { setSessionV8Flags } from "./v8-flags.ts";

/**
 * Starts `targetAgent` on the newest session of `sourceAgent`, or of any agent if that is undefined. The agent starts in
 * the session's worktree. If it fails before its model has replied, the saved handoff stays on the shelf.
 */
export async function continueNewestSession(
	shelfContext: ShelfContext,
	targetAgent: AgentProgram,
	sourceAgent: AgentProgram | undefined,
): Promise<void> {
	const { dataDirectory, cwd, root = cwd } = shelfContext;
	const session = findNewestSession(sourceAgent ? [sourceAgent] : AGENT_PROGRAMS, root);
	const title = createTitleFormatter(dataDirectory, root)(session);
	writeStderr(`Continuing the session of ${describeSession(session, title)}\nIts file: ${session.file}`);

	setSessionV8Flags();
	const { worktree, ...source } = await openSessionSource(session.file, shelfContext);
	if (worktree) writeStderr(`It ran in the worktree ${worktree}, so the agent starts there.`);
	const launchContext = worktree ? { ...shelfContext, cwd: source.transcript.cwd, root: worktree } : shelfContext;
	const handoff = await shelveWithoutNotes(launchContext, source);
	writeStderr(`Saved handoff ${handoff.id}. ${await supersedeEarlierSaves(launchContext, handoff)}`.trim());
	await claimHandoff(launchContext, handoff.id, { agent: targetAgent, patch: false });
}
