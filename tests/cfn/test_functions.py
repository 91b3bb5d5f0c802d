import pytest

from reconciler import cfn
from reconciler.errors import ReconError

TEMPLATE = """\
Transform: AWS::LanguageExtensions
Parameters:
  Name: {Type: String, Default: web}
  Port: {Type: Number, Default: 80}
  Names: {Type: CommaDelimitedList, Default: "a, b ,c"}
  Open: {Type: String}
  Image: {Type: "AWS::SSM::Parameter::Value<String>", Default: /ami}
  Secret: {Type: String, NoEcho: true, Default: "hunter2,x"}
Mappings:
  Sizes: {web: {"80": small, all: [s, m]}}
Conditions:
  Always: !Equals [!Ref Port, "80"]
  Never: !Not [!Condition Always]
  Maybe: !Equals [!Ref Open, x]
  NeverAnyway: !And [!Condition Maybe, !Condition Never]
  AlwaysAnyway: !Or [!Condition Maybe, !Equals [true, "true"]]
  HasSecret: !Not [!Equals [!Select [1, !Split [",", !Ref Secret]], ""]]
Resources:
  Queue: {Type: AWS::SQS::Queue, Properties: {QueueName: !Sub "${Name}-q"}}
  Role: {Type: AWS::IAM::Role, Properties: {RoleName: r, Path: /app/}}
  Rule: {Type: AWS::Events::Rule, Properties: {Name: r, EventBusName: bus}}
  Db: {Type: AWS::RDS::DBInstance, Properties: {DBInstanceIdentifier: Main}}
  Unnamed: {Type: AWS::S3::Bucket, Properties: {BucketName: !If [Never, b, !Ref AWS::NoValue]}}
  Hidden: {Type: AWS::S3::Bucket, Properties: {BucketName: !Ref Secret}}
  Dropped: {Type: AWS::S3::Bucket, Condition: Never}
  Probe:
    Type: Custom::Probe
    Properties:
      Value: %s
"""
OPEN = {"Ref": "Open"}


def resolved(expression, region="eu-west-1", **options):
    return cfn.resolve(TEMPLATE % expression, region=region, account="012345678901", **options)


def value(expression, **options):
    return resolved(expression, **options).template["Resources"]["Probe"]["Properties"].get("Value", "left out")


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("!Ref Port", "80"),
        ("!Ref Names", ["a", "b", "c"]),
        ("!Ref AWS::NoValue", "left out"),
        ("[a, !Ref AWS::NoValue, b]", ["a", "b"]),
        ("[yes, off, 012, 1.10, 22:22, 2012-10-17]", [True, False, "012", "1.10", "22:22", "2012-10-17"]),
        ("[1, 1.0, true, '1']", [1, 1.0, True, "1"]),
        ("{Condition: Always, Ref: Name}", {"Condition": "Always", "Ref": "Name"}),
        ("!Ref Queue", "https://sqs.eu-west-1.amazonaws.com/012345678901/web-q"),
        ("!GetAtt Queue.Arn", "arn:aws:sqs:eu-west-1:012345678901:web-q"),
        ("{Fn::GetAtt: Role.Arn}", "arn:aws:iam::012345678901:role/app/r"),
        ("!Ref Db", "main"),
        ("{Ref: !Join ['', [Ro, le]]}", "r"),
        ("!Join ['-', [a, 1, true, !Ref AWS::NoValue]]", "a-1-true"),
        ("!Join ['-', []]", ""),
        ("!Select ['1', !Ref Names]", "b"),
        ("!Select [0, [!If [Never, a, !Ref AWS::NoValue], b]]", "b"),
        ("!Select [1, [!Ref Open, b]]", "b"),
        ("!Split ['|', 'a||c|']", ["a", "", "c", ""]),
        ("!Sub '${Name}:${ Port } ${!Name} $Name ${Queue.QueueName} ${'", "web:80 ${Name} $Name web-q ${"),
        ("!Sub ['${Name}${A.B}', {Name: '${Port}', A.B: !Ref Port}]", "${Port}80"),
        ("!Base64 é", "w6k="),
        ("!Cidr [192.168.0.0/24, 2, 5]", ["192.168.0.0/27", "192.168.0.32/27"]),
        ("!Cidr ['2001:db8::/56', '2', '64']", ["2001:db8::/64", "2001:db8:0:1::/64"]),
        ("!Cidr ['::/0', 1, 0]", ["::/128"]),
        ("!GetAZs ''", ["eu-west-1a", "eu-west-1b", "eu-west-1c"]),
        ("!FindInMap [Sizes, !Ref Name, 80]", "small"),
        ("!FindInMap [Sizes, web, all, DefaultValue: !Select [9, []]]", ["s", "m"]),
        ("!FindInMap [Sizes, db, all, DefaultValue: !Ref Name]", "web"),
        ("!FindInMap [Sizes, web, none, DefaultValue: !Ref AWS::NoValue]", "left out"),
        ("!If [Always, a, !Select [9, []]]", "a"),
        ("!If [NeverAnyway, !Ref Dropped, b]", "b"),
        ("!If [AlwaysAnyway, a, b]", "a"),
        ("!If [HasSecret, a, b]", "a"),
        ("!Length [a, !Ref Open, !Ref AWS::NoValue]", 2),
        ("!ToJsonString {a: [!Ref Name, 1]}", '{"a":["web",1]}'),
        (
            "{Fn::ForEach::L: [X, [a.1, b], {'K&{X}': [!Ref X, !Sub '${X}-${Name}']}]}",
            {"Ka1": ["a.1", "a.1-web"], "Kb": ["b", "b-web"]},
        ),
        (
            "{Fn::ForEach::L: [X, [a, b], {Fn::ForEach::M: [Y, [!Ref X, 2], {'${X}${Y}': 0}]}]}",
            {"aa": 0, "a2": 0, "bb": 0, "b2": 0},
        ),
    ],
)
def test_known_values(expression, expected):
    assert repr(value(expression)) == repr(expected)


@pytest.mark.parametrize(
    ("expression", "expected", "cause"),
    [
        ("!Ref Image", {"Ref": "Image"}, "read from SSM"),
        ("!Ref Unnamed", {"Ref": "Unnamed"}, "Ref Unnamed"),
        ("!GetAtt Rule.Arn", {"Fn::GetAtt": ["Rule", "Arn"]}, "Rule.Arn"),
        ("!Sub '${Name}${!x}${Db.Endpoint.Port}'", {"Fn::Sub": "web${!x}${Db.Endpoint.Port}"}, "Db.Endpoint.Port"),
        ("!Sub ['${A}{x}${B}', {A: $, B: !Ref Open}]", {"Fn::Sub": ["${!x}${B}", {"B": OPEN}]}, "Open"),
        ("!Join ['-', [a, !Ref Name, !Ref Open, b]]", {"Fn::Join": ["-", ["a-web", OPEN, "b"]]}, "Open"),
        ("!If [Maybe, !Ref Name, b]", {"Fn::If": ["Maybe", "web", "b"]}, "Open"),
        ("!If [Maybe, !Select [9, []], b]", {"Fn::If": ["Maybe", {"Fn::Select": [9, []]}, "b"]}, "out of range"),
        (
            "!Select [1, [!If [Maybe, a, !Ref AWS::NoValue], b, c]]",
            {"Fn::Select": [1, [{"Fn::If": ["Maybe", "a", {"Ref": "AWS::NoValue"}]}, "b", "c"]]},
            "Open",
        ),
        ("{Fn::ImportValue: !Sub '${Name}-vpc'}", {"Fn::ImportValue": "web-vpc"}, "web-vpc"),
        ("!Sub '{{resolve:ssm:/${Name}}}'", "{{resolve:ssm:/web}}", "{{resolve:ssm:/web}}"),
        ("!Base64 '{{resolve:ssm:/a}}'", {"Fn::Base64": "{{resolve:ssm:/a}}"}, "dynamic reference"),
        ("!GetAZs us-west-1", {"Fn::GetAZs": "us-west-1"}, "depend on the account"),
        ("!Transform {Name: Up, In: !Ref Name}", {"Fn::Transform": {"Name": "Up", "In": "web"}}, "macro Up"),
        ("{Fn::ForEach::L: [X, !Ref Open, {'${X}': 1}]}", {"Fn::ForEach::L": ["X", OPEN, {"${X}": 1}]}, "ForEach::L"),
        ("!ImportValue {Ref: Secret}", {"Fn::ImportValue": {"Ref": "Secret"}}, "NoEcho"),
    ],
)
def test_unknown_values_stay_and_are_listed(expression, expected, cause):
    assert value(expression) == expected
    assert any(cause in unknown.message for unknown in resolved(expression).unknowns)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("!Select [3, !Ref Names]", "index 3 is out of range"),
        ("!Select [-1, !Ref Names]", "out of range"),
        ("!Select [x, !Ref Names]", "whole number"),
        ("!FindInMap [Sizes, wbe, all]", "Did you mean 'web'"),
        ("!FindInMap [Size, web, all, DefaultValue: 1]", "no mapping 'Size'"),
        ("!Ref Nmae", "Did you mean 'Name'? Declare it, or give its value under RefResolvers."),
        ("!Sub '${HOME}'", "write ${!HOME}"),
        ("!Sub '${Names}'", "must be text, not a list"),
        ("!GetAtt Name.Arn", "no resource 'Name'"),
        ("!If [Nope, a, b]", "no condition 'Nope'"),
        ("!If [Maybe, !Ref Nope, b]", "no parameter or resource 'Nope'"),
        ("!Join [a]", "takes [delimiter, list]"),
        ("!Cidr [10.0.0.0/24, 3, 7]", "no room"),
        ("!Cidr [10.0.0.0/8, 257, 2]", "from 1 to 256"),
        ("{Fn::Jion: []}", "Did you mean 'Fn::Join'"),
        ("{Fn::Sub: a, Other: b}", "only key"),
        ("{Fn::ForEach::L: [X, [a, a], {'${X}': 1}]}", "exists already"),
    ],
)
def test_what_cloudformation_rejects_has_a_line_and_a_path(expression, message):
    with pytest.raises(ReconError) as caught:
        resolved(expression)
    (problem,) = caught.value.problems
    assert message in str(problem)
    assert (problem.line, problem.path[:4]) == (TEMPLATE.count("\n"), ("Resources", "Probe", "Properties", "Value"))


def test_a_ref_to_a_dropped_resource_is_an_error_once_parameters_are_chosen():
    assert any("not created" in unknown.message for unknown in resolved("!Ref Dropped").unknowns)
    with pytest.raises(ReconError, match="Dropped is not created"):
        resolved("!Ref Dropped", parameters={"Open": "x"})


@pytest.mark.parametrize(
    ("region", "expected"),
    [("cn-north-1", "aws-cn amazonaws.com.cn"), ("us-gov-west-1", "aws-us-gov amazonaws.com")],
)
def test_partition_and_suffix_follow_from_the_region(region, expected):
    assert value("!Sub ${AWS::Partition} ${AWS::URLSuffix}", region=region) == expected


def test_no_region_is_guessed():
    assert value("!GetAtt Queue.Arn", region=None) == {"Fn::GetAtt": ["Queue", "Arn"]}
    assert any("AWS::Region" in each.message for each in resolved("!GetAtt Queue.Arn", region=None).unknowns)


@pytest.mark.parametrize(
    ("expression", "shown"),
    [
        ("!Ref Secret", "hunter2,x"),
        ("!Sub 'p=${Secret}'", "p=hunter2,x"),
        ("!Select [0, !Split [',', !Ref Secret]]", "hunter2"),
        ("!Base64 {Ref: Secret}", "aHVudGVyMix4"),
        ("!GetAtt Hidden.Arn", "arn:aws:s3:::hunter2,x"),
        ("!ToJsonString [!Ref Secret]", '["hunter2,x"]'),
    ],
)
def test_no_echo_values_are_written_only_when_asked_for(expression, shown):
    hidden = resolved(expression, parameters={"Open": "x"})
    everything = hidden.to_json() + hidden.to_yaml() + hidden.explain("Resources") + hidden.explain("Parameters")
    assert "hunter2" not in everything and shown not in everything
    assert hidden.unknowns == ()
    assert value(expression, show_secrets=True) == shown


@pytest.mark.parametrize(
    "expression",
    [
        "!FindInMap [Sizes, !Ref Secret, all]",
        "!Cidr [!Ref Secret, 1, 1]",
        "!Select [!Ref Hidden, [a]]",
        "{Ref: !Ref Secret}",
    ],
)
def test_errors_do_not_quote_no_echo_values(expression):
    with pytest.raises(ReconError, match="NoEcho") as caught:
        resolved(expression)
    assert "hunter2" not in str(caught.value)
