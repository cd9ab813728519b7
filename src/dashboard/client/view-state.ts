// The view state: the filter, the selection and the scroll positions. It is stored in the URL, so that it survives a
// reload, the Back button and a second tab.

export interface ViewState {
	readonly q: string;
	readonly status: string;
	/** A group's name for each click on its "Show more" button. */
	readonly more: readonly string[];
	/** The list's scroll position, in pixels. */
	readonly listTop: number;
	/** The selected handoff, or "". */
	readonly id: string;
	/** The detail pane's scroll position, in pixels. It follows `id` in the fragment, so a link to `#ID` resets it. */
	readonly detailTop: number;
}

/** Parses the view state in `address`. Missing and invalid values get their defaults. */
export function readViewState(address: string = location.href): ViewState {
	const { searchParams, hash } = new URL(address, location.href);
	const [id = "", detailTop] = hash.slice(1).split("/");
	return {
		q: searchParams.get("q") ?? "",
		status: searchParams.get("status") ?? "",
		more: searchParams.getAll("more"),
		listTop: Number(searchParams.get("top")) || 0,
		id,
		detailTop: Number(detailTop) || 0,
	};
}

/** Formats the query parameters that select the rows of the list. */
export function formatListQuery({ q, status, more }: ViewState = readViewState()): string {
	const parameters = [["q", q], ["status", status], ...more.map((group) => ["more", group])];
	return `${new URLSearchParams(parameters.filter(([, value]) => value))}`;
}

/** Formats `state` as a relative URL. `token` is the server's token, if the URL should contain it. */
export function formatViewState(state: ViewState, token?: string | null): string {
	const { listTop, id, detailTop } = state;
	const query = [token && `token=${encodeURIComponent(token)}`, formatListQuery(state), listTop && `top=${listTop}`];
	return `?${query.filter(Boolean).join("&")}${id && `#${id}${detailTop ? `/${detailTop}` : ""}`}`;
}

/** The served page's access token. It is null in the exported page. */
export const token = new URLSearchParams(location.search).get("token");

/** Writes `changes` to the current history entry, and dispatches `viewchange` on the window. */
export function updateViewState(changes: Partial<ViewState>): void {
	const state = readViewState();
	const address = formatViewState({ ...state, ...changes }, token);
	if (address === formatViewState(state, token)) return;
	history.replaceState(null, "", address);
	dispatchEvent(new Event("viewchange"));
}
