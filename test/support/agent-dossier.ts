// Builds the dossier of another agent's session with the command line.
import { runCli, runCliJson } from "./cli.ts";
import { getDossierSection } from "./scenarios.ts";

/** Shelves `source`, which is an agent's name or a session file, and returns the dossier. */
export async function buildSessionDossier(home, source) {
	const { id } = await runCliJson(home, ["save", "--from", source]);
	return (await runCli(home, ["show", id])).stdout;
}

/** Returns the first line of each list item in the section `title`. */
export const listSectionItems = (dossier, title) => getDossierSection(dossier, title).match(/^- .*/gm) ?? [];
