"""Statements in the banks' formats, made up for the tests."""

from decimal import Decimal


def transfer(reference="NOTPROVIDED", amount=None, *, text=(), more=""):
    priced = f'<AmtDtls><TxAmt><Amt Ccy="EUR">{amount}</Amt></TxAmt></AmtDtls>' if amount else ""
    lines = "".join(f"<Ustrd>{line}</Ustrd>" for line in text)
    return (
        f"<TxDtls><Refs><EndToEndId>{reference}</EndToEndId></Refs>{priced}"
        "<RltdPties><CdtrAcct><Id><IBAN>DE02120300000000202051</IBAN></Id></CdtrAcct></RltdPties>"
        f"<RmtInf>{lines}</RmtInf>{more}</TxDtls>"
    )


def entry(amount, *transfers, side="DBIT", status="BOOK", reversal=False, batch=""):
    xml = (
        f'<Ntry><Amt Ccy="EUR">{amount}</Amt><CdtDbtInd>{side}</CdtDbtInd>'
        f"<RvslInd>{str(reversal).lower()}</RvslInd><Sts>{status}</Sts>"
        "<BookgDt><Dt>2026-06-30</Dt></BookgDt><AcctSvcrRef>B-1</AcctSvcrRef>"
        f"<NtryDtls>{batch and f'<Btch>{batch}</Btch>'}{''.join(transfers)}</NtryDtls></Ntry>"
    )
    return xml, Decimal(amount) * (-1 if side == "DBIT" else 1) * ("BOOK" in status)


def statement(*entries, first="2026-06-29", last="2026-06-30", period=None, number=1, **more):
    opening = Decimal(more.get("opening", 1000))
    closing = opening + sum(amount for _, amount in entries) + more.get("error", 0)
    balances = "".join(
        f'<Bal><Tp><CdOrPrtry><Cd>{kind}</Cd></CdOrPrtry></Tp><Amt Ccy="EUR">{abs(amount)}</Amt>'
        f"<CdtDbtInd>{'DBIT' if amount < 0 else 'CRDT'}</CdtDbtInd><Dt><Dt>{day}</Dt></Dt></Bal>"
        for kind, amount, day in (("OPBD", opening, first), ("CLBD", closing, last))
    )
    span = period and "<FrToDt><FrDtTm>{}</FrDtTm><ToDtTm>{}</ToDtTm></FrToDt>".format(*period)
    return (
        f"<Stmt><Id>S{number}</Id>{more.get('head', '')}<ElctrncSeqNb>{number}</ElctrncSeqNb>"
        f"{span or ''}<Acct><Id><IBAN>{more.get('account', 'DE1')}</IBAN></Id></Acct>{balances}"
        f"{''.join(xml for xml, _ in entries)}</Stmt>"
    )


def camt(*statements, version=2):
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        f'<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.{version:02}">'
        f"<BkToCstmrStmt><GrpHdr><MsgId>M</MsgId></GrpHdr>{''.join(statements)}"
        "</BkToCstmrStmt></Document>"
    )


def mt940(body, opening="F:C260629EUR1000,00", closing="F:C260630EUR1000,00", number=1):
    text = (
        f":20:STARTUMS\n:25:12030000/202051\n:28C:{number}/1\n:60{opening}\n{body}:62{closing}\n-\n"
    )
    return text.replace("\n", "\r\n")
