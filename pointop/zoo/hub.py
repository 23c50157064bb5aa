"""The Hugging Face Hub's refusals, each in words of its own."""

from collections.abc import Iterator
from contextlib import contextmanager

from pointop.errors import PointopError, UsageError

LOGIN = "`hf auth login`, or set HF_TOKEN"


class HubUnreachable(PointopError):
    """There is no network, or the client is set to stay offline."""


@contextmanager
def hub_errors(repo: str, writing: bool = False) -> Iterator[None]:
    from huggingface_hub import constants, errors
    from huggingface_hub.utils import httpx

    try:
        try:
            yield
        except errors.LocalEntryNotFoundError as error:  # which stands for whatever kept a download from starting
            raise error.__cause__ or errors.OfflineModeIsEnabled() from None
    except errors.HFValidationError as error:
        raise UsageError(f"'{repo}' is no valid name of a Hub repository: {error}") from None
    except errors.GatedRepoError:
        page = f"{constants.ENDPOINT}/{repo}"
        raise PointopError(f"{repo} is gated. Ask for access at {page}, then log in with {LOGIN}.") from None
    except errors.RevisionNotFoundError:
        raise PointopError(f"The Hub's repository {repo} has no such revision: no branch, tag or commit.") from None
    except errors.RemoteEntryNotFoundError as error:
        name = error.response.url.path.rpartition("/")[2]
        raise PointopError(f"The Hub's repository {repo} has no {name}, so pointop cannot use it.") from None
    except errors.HfHubHTTPError as error:
        raise PointopError(_refusal(repo, writing, error)) from None
    except errors.OfflineModeIsEnabled:
        raise HubUnreachable(f"{repo} needs the Hub, and HF_HUB_OFFLINE is set.") from None
    except httpx.TransportError as error:
        reason = f"{type(error).__name__}: {error}"
        raise HubUnreachable(f"{repo} needs the Hub, and {constants.ENDPOINT} cannot be reached ({reason}).") from None
    except errors.FileMetadataError:
        raise PointopError(f"{constants.ENDPOINT} does not answer as the Hub does. Check HF_ENDPOINT.") from None


def _refusal(repo: str, writing: bool, error: Exception) -> str:
    from huggingface_hub import errors

    assert isinstance(error, errors.HfHubHTTPError)
    status, has_token = error.response.status_code, "authorization" in error.response.request.headers
    # Without a token, the Hub answers 401 for a repository that is private or missing.
    if status == 401 and has_token and not isinstance(error, errors.RepositoryNotFoundError):
        return f"The Hub does not accept your token: it is wrong, or has expired. Log in again with {LOGIN}."
    if writing and status in (401, 403):
        lack = "Your token may not write to" if has_token else "You need a token to write to"
        return f"{lack} {repo}. Check the owner's name, and log in with a write token: {LOGIN}."
    if isinstance(error, errors.RepositoryNotFoundError) or status in (401, 403):
        private = (
            "your token gives no access to it" if has_token else f"it is private, and you must log in with {LOGIN}"
        )
        return f"The Hub has no repository {repo}; or {private}."
    return f"The Hub refused the request for {repo} with status {status}: {error.server_message or 'no reason given'}."
